// One cuDNN RNN with its descriptors and memory, over one direction of a layer or both.
#pragma once

#include <cudnn.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "bench/cudnn_layer.hpp"

namespace ocd::bench {

/// A cuDNN handle bound to a stream. It lasts as long as the process.
cudnnHandle_t make_cudnn_handle(cudaStream_t on);

/// The part of a layer that a call covers, and the order in which it sees the frames.
struct CudnnShare {
  Index first_direction = 0;
  Index directions = kDirections;
  std::vector<std::int32_t> lengths;  ///< As cuDNN is told them.
  /// For each row of cuDNN's tensors, its frame (step * batch + sequence), or -1 for padding.
  std::vector<std::int32_t> frames;
};

class CudnnCall {
 public:
  CudnnCall(cudnnHandle_t handle, const RecurrentData& data, const RecurrentWorkload& workload,
            const CudnnVariant& variant, const CudnnShare& share);

  /// Runs on the handle's stream.
  void enqueue() const;

  void poison() const;

  /// Adds this call's share of the outputs and gradients to `results`.
  void add_results(const LayerResults& results) const;

 private:
  using DataDescriptor = Owned<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;
  using CopyRow = std::function<void(const Rows& cudnn, const Rows& ours, Index size)>;

  void describe_layer();
  DataDescriptor describe_frames(Index width, const std::vector<std::int32_t>& lengths) const;
  void describe_state();
  void allocate();
  void load(const RecurrentData& data) const;
  void enqueue_backward() const;

  /// Visits each gate's matrices and biases, in cuDNN's weight space and in our layout.
  void for_each_parameter(const Tensor& space, const LayerTensors& ours, const CopyRow& copy) const;

  /// The rows and columns of one of our tensors that this call covers.
  Rows our_inputs(const Tensor& tensor) const;
  Rows our_outputs(const Tensor& tensor) const;

  Index output_width() const { return directions_ * spec_.hidden; }
  cudnnForwardMode_t mode() const;

  cudnnHandle_t handle_;
  RecurrentSpec spec_;
  Precision precision_;
  Pass pass_;
  CudnnVariant variant_;
  Index first_direction_;
  Index directions_;
  Index rows_;
  Buffer frames_;

  Owned<cudnnDropoutDescriptor_t, cudnnDestroyDropoutDescriptor> dropout_;
  Owned<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor> layer_;
  Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> state_;
  DataDescriptor input_descriptor_;
  DataDescriptor output_descriptor_;

  Tensor inputs_;
  Tensor outputs_;
  Tensor weights_;
  Tensor input_gradient_;
  Tensor output_gradient_;
  Tensor weight_gradient_;
  Buffer workspace_;
  Buffer reserve_;
};

}  // namespace ocd::bench
