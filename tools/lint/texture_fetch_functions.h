// clang 19 includes this header in every CUDA file, and CUDA 13 no longer has it. It also stands in
// for the cached loads and stores, which clang declares only when it compiles for the device.
#pragma once

template <class T>
__device__ T __ldcg(const T* address);
template <class T>
__device__ T __ldcs(const T* address);
template <class T>
__device__ void __stcs(T* address, T value);
