// A loss's problem on a device, ready to run.
#pragma once

#include <ocd/loss.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "host/device/device.hpp"
#include "tests/reference/loss.hpp"
#include "tests/support/device_array.hpp"

namespace ocd::test {

struct LossProblem {
  Index steps = 0;
  Index batch = 0;
  Index vocabulary = 0;
  std::vector<reference::LossRow> rows;  ///< Time-major.
};

/// Where the rows of the logits, and of the gradient, lie in their arrays. Gaps hold NaN.
struct LossLayout {
  Index offset = 0;  ///< Elements before the first row.
  Index gap = 0;     ///< Elements after each row.
  bool batch_major = false;
  bool in_place = false;
};

struct LossArguments {
  LossOptions options;
  View<const Real, 3> logits;
  TargetSets targets;
  LossOutputs outputs;
};

/// Gives the end regrets and asks for the gradient. To do otherwise, edit `arguments()`.
class DeviceLoss {
 public:
  DeviceLoss(Device& device, const LossOptions& options, RealType type, const LossProblem& problem,
             const LossLayout& layout = {})
      : device_(device),
        problem_(problem),
        layout_(layout),
        logits_(device, {row_start(std::ssize(problem.rows))}, type),
        gradient_(device, logits_.view().shape, type),
        tokens_(device, {problem.steps, problem.batch, largest_set(problem)}),
        counts_(device, {problem.steps, problem.batch}),
        end_regrets_(device, {problem.steps, problem.batch}),
        losses_(device, {problem.steps, problem.batch}),
        arguments_{options,
                   rows_of(logits_),
                   {tokens_.view(), counts_.view(), end_regrets_.view()},
                   {losses_.view(), rows_of(gradient_array())}} {
    upload_logits();
    upload_targets();
  }

  LossArguments& arguments() { return arguments_; }

  void run() {
    const auto& [options, logits, targets, outputs] = arguments_;
    device_.softmax_kl(options, logits, targets, outputs);
  }

  /// For each row.
  std::vector<reference::RowLoss> results() const {
    const std::vector<double> losses = losses_.download();
    const std::vector<double> gradient = gradient_array().download();
    std::vector<reference::RowLoss> rows;
    for (Index row = 0; row < std::ssize(losses); ++row) {
      const auto first = gradient.begin() + row_start(slot_of(row));
      rows.push_back({losses[row], {first, first + problem_.vocabulary}});
    }
    return rows;
  }

  bool gaps_are_untouched() const {
    std::vector<double> gradient = gradient_array().download();
    for (Index slot = 0; slot < std::ssize(problem_.rows); ++slot) {
      std::fill_n(gradient.begin() + row_start(slot), problem_.vocabulary, kNan);
    }
    return std::ranges::all_of(gradient, [](double value) { return std::isnan(value); });
  }

 private:
  static Index largest_set(const LossProblem& problem) {
    Index largest = 1;
    for (const reference::LossRow& row : problem.rows) {
      largest = std::max(largest, std::ssize(row.set));
    }
    return largest;
  }

  /// A slot is a row's place in memory.
  Index slot_of(Index row) const {
    return layout_.batch_major ? row % problem_.batch * problem_.steps + row / problem_.batch : row;
  }

  Index pitch() const { return problem_.vocabulary + layout_.gap; }
  Index row_start(Index slot) const { return layout_.offset + slot * pitch(); }

  const DeviceArray<Real, 1>& gradient_array() const {
    return layout_.in_place ? logits_ : gradient_;
  }

  View<Real, 3> rows_of(const DeviceArray<Real, 1>& array) const {
    const Index step_slots = layout_.batch_major ? 1 : problem_.batch;
    const Index sequence_slots = layout_.batch_major ? problem_.steps : 1;
    return {array.view().data + layout_.offset,
            {problem_.steps, problem_.batch, problem_.vocabulary},
            {step_slots * pitch(), sequence_slots * pitch(), 1}};
  }

  void upload_logits() {
    std::vector<double> logits(logits_.view().size(), kNan);
    for (Index row = 0; row < std::ssize(problem_.rows); ++row) {
      std::ranges::copy(problem_.rows[row].logits, logits.begin() + row_start(slot_of(row)));
    }
    logits_.upload(logits);
  }

  void upload_targets() {
    constexpr Token kWildToken = 0x7FFF'FFF0;
    std::vector<Token> tokens;
    std::vector<std::int32_t> counts;
    std::vector<std::int32_t> end_regrets;
    for (const reference::LossRow& row : problem_.rows) {
      tokens.insert(tokens.end(), row.set.begin(), row.set.end());
      counts.push_back(static_cast<std::int32_t>(row.set.size()));
      end_regrets.push_back(row.end_regret);
      tokens.resize(counts.size() * tokens_.view().shape[2], kWildToken);
    }
    tokens_.upload(tokens);
    counts_.upload(counts);
    end_regrets_.upload(end_regrets);
  }

  Device& device_;
  LossProblem problem_;
  LossLayout layout_;
  DeviceArray<Real, 1> logits_;
  DeviceArray<Real, 1> gradient_;
  DeviceArray<Token, 3> tokens_;
  DeviceArray<std::int32_t, 2> counts_;
  DeviceArray<std::int32_t, 2> end_regrets_;
  DeviceArray<float, 2> losses_;
  LossArguments arguments_;
};

}  // namespace ocd::test
