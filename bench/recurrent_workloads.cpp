#include "bench/recurrent_workloads.hpp"

namespace ocd::bench {
namespace {

using Workloads = std::vector<RecurrentWorkload>;

constexpr Index kSteps = 200;
constexpr Index kBatch = 32;
constexpr Cell kCells[] = {Cell::lstm, Cell::gru};

void add_passes(Workloads& workloads, const RecurrentSpec& spec,
                Precision precision = Precision::bf16) {
  workloads.push_back({spec, precision, Pass::forward});
  workloads.push_back({spec, precision, Pass::train});
}

Workloads tiny_workloads() {
  Workloads workloads;
  for (const Cell cell : kCells) {
    add_passes(workloads, {.cell = cell, .steps = 4, .batch = 3, .hidden = 64});
  }
  return workloads;
}

}  // namespace

std::string RecurrentWorkload::name() const {
  constexpr const char* kPrecisions[] = {"fp32", "tf32", "bf16"};
  return std::string(spec.cell == Cell::lstm ? "lstm" : "gru") + "/h" +
         std::to_string(spec.hidden) + "/b" + std::to_string(spec.batch) +
         (spec.ragged ? "/ragged/" : "/equal/") + kPrecisions[static_cast<int>(precision)] +
         (pass == Pass::train ? "/train" : "/forward");
}

Workloads recurrent_workloads(Scale scale) {
  if (scale == Scale::tiny) {
    return tiny_workloads();
  }
  Workloads workloads;
  for (const Cell cell : kCells) {
    for (const Index hidden : {64, 128, 200, 250, 256, 384, 512, 768, 1024}) {
      add_passes(workloads, {cell, kSteps, kBatch, hidden});
    }
    for (const Index hidden : {64, 128, 256, 384, 512, 1024}) {
      add_passes(workloads, {cell, kSteps, kBatch, hidden, /*ragged=*/false});
    }
  }
  add_passes(workloads, {Cell::lstm, kSteps, 8, 256, /*ragged=*/false});
  for (const auto& [batch, hidden] :
       {std::pair{8, 256}, {64, 256}, {256, 256}, {64, 384}, {256, 512}, {64, 1024}, {256, 1024}}) {
    add_passes(workloads, {Cell::lstm, kSteps, batch, hidden});
  }
  for (const Precision precision : {Precision::fp32, Precision::tf32}) {
    add_passes(workloads, {Cell::lstm, kSteps, kBatch, 256}, precision);
  }
  return workloads;
}

Workloads sweep_workloads(Scale scale) {
  if (scale == Scale::tiny) {
    return {tiny_workloads().back()};
  }
  Workloads workloads;
  for (const Cell cell : kCells) {
    for (const Index hidden : {64, 128, 192, 256, 320, 384, 512, 768}) {
      for (const Index batch : {16, 32, 64}) {
        add_passes(workloads, {cell, kSteps, batch, hidden});
      }
    }
  }
  return workloads;
}

}  // namespace ocd::bench
