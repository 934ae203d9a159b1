// The oracle's arguments on a device, and its results in the form that the reference gives them.
#pragma once

#include <ocd/oracle.hpp>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "host/device/device.hpp"
#include "tests/reference/oracle.hpp"
#include "tests/support/device_array.hpp"

namespace ocd::test {

using reference::Completion;
using reference::Tokens;

/// The completions of each prefix of one hypothesis.
using Rows = std::vector<Completion>;

struct Pairs {
  std::vector<Tokens> references;
  std::vector<Tokens> hypotheses;

  void add(const Tokens& reference, const Tokens& hypothesis) {
    references.push_back(reference);
    hypotheses.push_back(hypothesis);
  }
};

struct OracleLayout {
  bool batch_major = false;
  Token padding = 0x7FFF'FFF0;  ///< Far outside any table that a token might index.
};

/// An array of integers that is indexed [step, sequence, ...] whichever of the two is outermost.
template <int Rank>
class StepArray {
 public:
  StepArray(Device& device, const Index (&shape)[Rank], bool batch_major)
      : array_(device, shape), view_(array_.view()) {
    if (batch_major) {
      view_.strides[0] = view_.strides[1];
      view_.strides[1] *= shape[0];
    }
  }

  View<std::int32_t, Rank> view() const { return view_; }
  DeviceArray<std::int32_t, Rank>& storage() { return array_; }
  Tokens download() const { return array_.download(); }

  /// An index into the storage.
  Index at(Index step, Index sequence) const {
    return step * view_.strides[0] + sequence * view_.strides[1];
  }

 private:
  DeviceArray<std::int32_t, Rank> array_;
  View<std::int32_t, Rank> view_;
};

inline Index longest(const std::vector<Tokens>& sequences) {
  Index length = 0;
  for (const Tokens& sequence : sequences) {
    length = std::max(length, std::ssize(sequence));
  }
  return length;
}

class DeviceSequences {
 public:
  DeviceSequences(Device& device, const std::vector<Tokens>& sequences,
                  const OracleLayout& layout = {})
      : tokens_(device, {longest(sequences), std::ssize(sequences)}, layout.batch_major),
        lengths_(device, {std::ssize(sequences)}) {
    Tokens tokens(tokens_.view().size(), layout.padding);
    std::vector<std::int32_t> lengths;
    for (Index sequence = 0; sequence < std::ssize(sequences); ++sequence) {
      lengths.push_back(static_cast<std::int32_t>(sequences[sequence].size()));
      for (Index step = 0; step < lengths.back(); ++step) {
        tokens[tokens_.at(step, sequence)] = sequences[sequence][step];
      }
    }
    tokens_.storage().upload(tokens);
    lengths_.upload(lengths);
  }

  Sequences views() const { return {tokens_.view(), lengths_.view()}; }

 private:
  StepArray<2> tokens_;
  DeviceArray<std::int32_t, 1> lengths_;
};

class DeviceCompletions {
 public:
  /// Each set has the least room that the oracle asks for.
  DeviceCompletions(Device& device, const OracleShape& shape, Token vocabulary,
                    bool batch_major = false)
      : tokens_(
            device,
            {shape.prefixes, shape.batch, std::min<Index>(vocabulary, shape.reference_length + 1)},
            batch_major),
        counts_(device, {shape.prefixes, shape.batch}, batch_major),
        minima_(device, {shape.prefixes, shape.batch}, batch_major),
        end_regrets_(device, {shape.prefixes, shape.batch}, batch_major) {}

  Completions views() const {
    return {tokens_.view(), counts_.view(), minima_.view(), end_regrets_.view()};
  }

  /// For each sequence. What was never written reads as -1, and a set as {-1}.
  std::vector<Rows> download() const {
    const Tokens tokens = tokens_.download();
    const Tokens counts = counts_.download();
    const Tokens minima = minima_.download();
    const Tokens end_regrets = end_regrets_.download();
    const auto [prefixes, batch, room] = tokens_.view().shape;
    std::vector<Rows> sequences(batch);
    for (Index sequence = 0; sequence < batch; ++sequence) {
      for (Index prefix = 0; prefix < prefixes; ++prefix) {
        const Index at = counts_.at(prefix, sequence);
        const auto first = tokens.begin() + tokens_.at(prefix, sequence);
        const bool valid = counts[at] >= 0 && counts[at] <= room;
        sequences[sequence].push_back(
            {valid ? Tokens(first, first + counts[at]) : Tokens{-1}, minima[at], end_regrets[at]});
      }
    }
    return sequences;
  }

 private:
  StepArray<3> tokens_;
  StepArray<2> counts_;
  StepArray<2> minima_;
  StepArray<2> end_regrets_;
};

struct OracleArguments {
  OracleOptions options;
  Sequences references;
  Sequences hypotheses;
  OracleOutputs outputs;
  Bytes workspace;
};

/// Asks for every output. To leave one out, or to spoil an argument, edit `arguments()`.
class DeviceOracle {
 public:
  /// Asks for every prefix.
  DeviceOracle(Device& device, const OracleOptions& options, const Pairs& pairs,
               const OracleLayout& layout = {})
      : DeviceOracle(device, options, pairs, longest(pairs.hypotheses) + 1, layout) {}

  DeviceOracle(Device& device, const OracleOptions& options, const Pairs& pairs, Index prefixes,
               const OracleLayout& layout = {})
      : device_(device),
        shape_{std::ssize(pairs.references), longest(pairs.references), prefixes},
        references_(device, pairs.references, layout),
        hypotheses_(device, pairs.hypotheses, layout),
        completions_(device, shape_, options.vocabulary, layout.batch_major),
        distances_(device, {shape_.batch}),
        workspace_(device, Device::oracle_workspace_bytes(shape_)),
        arguments_{options,
                   references_.views(),
                   hypotheses_.views(),
                   {prefixes > 0 ? completions_.views() : Completions{}, distances_.view()},
                   workspace_.bytes()} {}

  OracleArguments& arguments() { return arguments_; }

  void run() {
    const auto& [options, references, hypotheses, outputs, workspace] = arguments_;
    device_.optimal_completions(options, references, hypotheses, outputs, workspace);
  }

  Index prefixes() const { return shape_.prefixes; }
  const DeviceCompletions& completions() const { return completions_; }
  std::vector<std::int32_t> distances() const { return distances_.download(); }

 private:
  Device& device_;
  OracleShape shape_;
  DeviceSequences references_;
  DeviceSequences hypotheses_;
  DeviceCompletions completions_;
  DeviceArray<std::int32_t, 1> distances_;
  DeviceBytes workspace_;
  OracleArguments arguments_;
};

}  // namespace ocd::test
