// Every way of running the recurrent workloads on cuDNN that might be its fastest.

#include "bench/cudnn_layer.hpp"
#include "bench/families.hpp"
#include "bench/recurrent_workloads.hpp"

namespace ocd::bench {
namespace {

constexpr cudnnRNNAlgo_t kPersistent[] = {CUDNN_RNN_ALGO_PERSIST_STATIC,
                                          CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H};

std::string variant_name(const CudnnVariant& variant) {
  constexpr const char* kAlgorithms[] = {"standard", "static", "dynamic", "small_h"};
  constexpr const char* kLayouts[] = {"padded", "packed", "paired"};
  return std::string(kAlgorithms[variant.algorithm]) + "," + name_of(variant.format) + "," +
         kLayouts[static_cast<int>(variant.layout)];
}

void add_case(Cases& cases, const RecurrentWorkload& workload, const CudnnVariant& variant) {
  cases.push_back({"recurrent/" + workload.name() + "/cudnn:" + variant_name(variant),
                   [=] { return make_cudnn_trial(workload, variant); }, Launch::graph_or_eager});
}

/// Against our bf16, cuDNN may use either 16-bit format.
void add_formats(Cases& cases, const RecurrentWorkload& workload, cudnnRNNAlgo_t algorithm,
                 CudnnLayout layout) {
  if (workload.precision == Precision::bf16) {
    add_case(cases, workload, {algorithm, Format::bf16, layout});
    add_case(cases, workload, {algorithm, Format::fp16, layout});
  } else {
    add_case(cases, workload, {algorithm, Format::fp32, layout});
  }
}

void add_bidirectional(Cases& cases, const RecurrentWorkload& workload) {
  add_formats(cases, workload, CUDNN_RNN_ALGO_STANDARD, CudnnLayout::packed);
  if (workload.spec.ragged) {
    // No other algorithm takes ragged lengths.
    add_formats(cases, workload, CUDNN_RNN_ALGO_STANDARD, CudnnLayout::padded);
    return;
  }
  for (const cudnnRNNAlgo_t algorithm : kPersistent) {
    add_formats(cases, workload, algorithm, CudnnLayout::packed);
    add_formats(cases, workload, algorithm, CudnnLayout::padded);
  }
}

void add_paired(Cases& cases, const RecurrentWorkload& workload) {
  for (const cudnnRNNAlgo_t algorithm : kPersistent) {
    add_formats(cases, workload, algorithm, CudnnLayout::paired);
  }
}

/// Each such case compiles its own kernels, so only the typical shape has one.
void add_dynamic(Cases& cases, const RecurrentWorkload& workload) {
  const RecurrentSpec& spec = workload.spec;
  if (!spec.ragged && spec.hidden == 256 && spec.batch == 32) {
    add_case(cases, workload, {CUDNN_RNN_ALGO_PERSIST_DYNAMIC, Format::fp16, CudnnLayout::packed});
  }
}

}  // namespace

void add_cudnn_cases(Cases& cases) {
  // From the usual to the unusual, since a fault ends all that follows it.
  for (const auto add : {add_bidirectional, add_paired, add_dynamic}) {
    for (const RecurrentWorkload& workload : recurrent_workloads(Scale::full)) {
      add(cases, workload);
    }
  }
}

}  // namespace ocd::bench
