#include "bench/cudnn_layer.hpp"

#include <algorithm>
#include <numeric>

#include "bench/cudnn_call.hpp"
#include "bench/recurrent_problem.hpp"

namespace ocd::bench {
namespace {

/// A row for every step of every sequence. `reversed` turns each sequence within its own length.
std::vector<std::int32_t> padded_frames(const RecurrentData& data, bool reversed) {
  const auto batch = static_cast<std::int32_t>(data.spec.batch);
  std::vector<std::int32_t> frames(data.spec.frames(), -1);
  for (std::int32_t sequence = 0; sequence < batch; ++sequence) {
    const std::int32_t length = data.lengths[sequence];
    for (std::int32_t step = 0; step < length; ++step) {
      frames[step * batch + sequence] = (reversed ? length - 1 - step : step) * batch + sequence;
    }
  }
  return frames;
}

CudnnShare packed_share(const RecurrentData& data) {
  const auto batch = static_cast<std::int32_t>(data.spec.batch);
  std::vector<std::int32_t> order(batch);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater{}, [&](std::int32_t one) { return data.lengths[one]; });

  CudnnShare share{.lengths = data.lengths};
  std::ranges::sort(share.lengths, std::greater{});
  for (std::int32_t step = 0; step < data.spec.steps; ++step) {
    for (const std::int32_t sequence : order) {
      if (step < data.lengths[sequence]) {
        share.frames.push_back(step * batch + sequence);
      }
    }
  }
  return share;
}

CudnnShare one_way_share(const RecurrentData& data, Index direction) {
  return {.first_direction = direction,
          .directions = 1,
          .lengths = std::vector(data.spec.batch, static_cast<std::int32_t>(data.spec.steps)),
          .frames = padded_frames(data, direction == 1)};
}

/// The share of the call on the main stream.
CudnnShare main_share(const RecurrentData& data, CudnnLayout layout) {
  switch (layout) {
    case CudnnLayout::packed:
      return packed_share(data);
    case CudnnLayout::paired:
      return one_way_share(data, 0);
    default:
      return {.lengths = data.lengths, .frames = padded_frames(data, false)};
  }
}

/// What all trials share, since a handle is slow to make.
struct Lanes {
  cudaStream_t side_stream = make_stream().release();
  cudnnHandle_t main_handle = make_cudnn_handle(stream());
  cudnnHandle_t side_handle = make_cudnn_handle(side_stream);
};

const Lanes& lanes() {
  static const Lanes kLanes;
  return kLanes;
}

class CudnnTrial : public Trial {
 public:
  CudnnTrial(const RecurrentWorkload& workload, const CudnnVariant& variant)
      : workload_(workload), problem_(shared_problem<RecurrentProblem>(workload.spec)) {
    calls_.emplace_back(lanes().main_handle, problem_, workload, variant,
                        main_share(problem_, variant.layout));
    if (variant.layout == CudnnLayout::paired) {
      calls_.emplace_back(lanes().side_handle, problem_, workload, variant,
                          one_way_share(problem_, 1));
    }
  }

  void enqueue() const override {
    if (calls_.size() == 1) {
      calls_.front().enqueue();
      return;
    }
    wait(lanes().side_stream, stream());
    for (const CudnnCall& call : calls_) {
      call.enqueue();
    }
    wait(stream(), lanes().side_stream);
  }

  void poison() const override { std::ranges::for_each(calls_, &CudnnCall::poison); }

  void verify() const override {
    const LayerResults results(workload_.spec, Format::fp32);
    for (const CudnnCall& call : calls_) {
      call.add_results(results);
    }
    problem_.verify(results, workload_.pass, workload_.precision);
  }

  Counters counters() const override {
    return {{"l2_warm", 1}, {"cudnn_version", static_cast<double>(cudnnGetVersion())}};
  }

 private:
  void wait(cudaStream_t waiter, cudaStream_t awaited) const {
    check(cudaEventRecord(event_.get(), awaited));
    check(cudaStreamWaitEvent(waiter, event_.get()));
  }

  RecurrentWorkload workload_;
  const RecurrentProblem& problem_;
  std::vector<CudnnCall> calls_;
  Event event_ = make_event();
};

}  // namespace

std::unique_ptr<Trial> make_cudnn_trial(const RecurrentWorkload& workload,
                                        const CudnnVariant& variant) {
  return std::make_unique<CudnnTrial>(workload, variant);
}

}  // namespace ocd::bench
