// The oracle inside a decoding loop, one row at a time.
#include <gtest/gtest.h>

#include <ocd/oracle.hpp>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tests/kernels/oracle_checks.hpp"
#include "tests/support/assertions.hpp"

namespace ocd::test {
namespace {

/// Feeds tokens to the oracle, and collects the rows that come back.
class Decoder {
 public:
  Decoder(Device& device, const OracleOptions& options, const std::vector<Tokens>& references)
      : device_(device),
        options_(options),
        shape_{std::ssize(references), longest(references), 1},
        references_(device, references),
        state_(device, {shape_.batch, Device::oracle_state_width(shape_.reference_length)}),
        tokens_(device, {shape_.batch}),
        completions_(device, shape_, options.vocabulary),
        rows_(shape_.batch) {
    device.oracle_begin(options, references_.views(), state_.view(), completions_.views());
    collect();
  }

  /// Every step replays one graph, as a captured loop would.
  void feed(const Tokens& tokens) {
    tokens_.upload(tokens);
    device_.replay(graph_, [&] {
      device_.oracle_advance(options_, references_.views(), tokens_.view(), state_.view(),
                             completions_.views());
    });
    collect();
  }

  /// As beam search does when one hypothesis takes another's place.
  void copy_state(Index from, Index to) {
    Tokens state = state_.download();
    const Index width = state_.view().shape[1];
    std::copy_n(state.begin() + from * width, width, state.begin() + to * width);
    state_.upload(state);
    rows_[to] = rows_[from];
  }

  const std::vector<Rows>& rows() const { return rows_; }

 private:
  void collect() {
    const std::vector<Rows> latest = completions_.download();
    for (Index sequence = 0; sequence < shape_.batch; ++sequence) {
      rows_[sequence].push_back(latest[sequence].front());
    }
  }

  Device& device_;
  Graph graph_;
  OracleOptions options_;
  OracleShape shape_;
  DeviceSequences references_;
  DeviceArray<std::int32_t, 2> state_;
  DeviceArray<Token, 1> tokens_;
  DeviceCompletions completions_;
  std::vector<Rows> rows_;
};

class OracleStepTest : public OracleStrategyTest {
 protected:
  /// Each hypothesis is followed by `finish`, and then by ordinary tokens that must be ignored.
  void check(const OracleOptions& options, const Pairs& pairs, Token finish) {
    Decoder decoder(device(), options, pairs.references);
    const Index steps = longest(pairs.hypotheses) + 2;
    for (Index step = 0; step < steps; ++step) {
      Tokens tokens;
      for (const Tokens& hypothesis : pairs.hypotheses) {
        const Token after = step == std::ssize(hypothesis) ? finish : 1;
        tokens.push_back(step < std::ssize(hypothesis) ? hypothesis[step] : after);
      }
      decoder.feed(tokens);
    }
    EXPECT_TRUE(same_rows(decoder.rows(), reference_rows(pairs, options.end_token, steps + 1)));
  }
};

TEST_P(OracleStepTest, GivesTheBatchedOraclesRows) {
  const Pairs pairs = PairMaker(options(30)).ragged(20, 25, 0);
  DeviceOracle batched(device(), options(30), pairs);
  batched.run();
  Decoder decoder(device(), options(30), pairs.references);
  for (Index step = 0; step < 25; ++step) {
    decoder.feed({pairs.hypotheses[0][step], pairs.hypotheses[1][step]});
  }
  EXPECT_TRUE(same_rows(decoder.rows(), batched.completions().download()));
}

TEST_P(OracleStepTest, TakesAnyVocabulary) {
  for (const Token vocabulary : {2, 30, 64, 65, 256, 257, 70'000, 250'000}) {
    SCOPED_TRACE(testing::Message() << "vocabulary " << vocabulary);
    check(options(vocabulary), PairMaker(options(vocabulary)).ragged(40, 40, 1), 0);
  }
}

TEST_P(OracleStepTest, TakesAnyReferenceLength) {
  for (const Index length : {0, 1, 31, 32, 33, 64, 65, 1023, 1024, 1025, 8200}) {
    SCOPED_TRACE(testing::Message() << "length " << length);
    const Index steps = length < 100 ? length + 3 : 4;
    check(options(30, 29), PairMaker(options(30, 29)).ragged(length, steps, 1), 29);
  }
}

TEST_P(OracleStepTest, TakesAnyBatch) {
  check(options(30), {}, 0);
  check(options(30), PairMaker(options(30)).ragged(6, 6, 80), 0);
}

TEST_P(OracleStepTest, FinishesOnANegativeToken) {
  check(options(30), PairMaker(options(30)).ragged(9, 9, 3), -1);
}

TEST_P(OracleStepTest, ContinuesFromACopiedState) {
  const std::vector<Tokens> references(3, {1, 2, 3, 4});
  Decoder decoder(device(), options(9), references);
  decoder.feed({7, 1, 0});
  decoder.copy_state(0, 1);
  decoder.copy_state(0, 2);
  decoder.feed({2, 3, 8});
  EXPECT_TRUE(
      same_rows(decoder.rows(), reference_rows({references, {{7, 2}, {7, 3}, {7, 8}}}, 0, 3)));
}

TEST_P(OracleStepTest, RefusesAStateThatIsTooNarrow) {
  const DeviceSequences references(device(), {{1, 2, 3}});
  const DeviceCompletions completions(device(), {.batch = 1, .reference_length = 3, .prefixes = 1},
                                      9);
  const DeviceArray<std::int32_t, 2> state(device(), {1, Device::oracle_state_width(3) - 1});
  EXPECT_TRUE(refuses("state", [&] {
    device().oracle_begin(options(9), references.views(), state.view(), completions.views());
  }));
}

INSTANTIATE_TEST_SUITE_P(Cpu, OracleStepTest, cpu_oracles(), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, OracleStepTest, cuda_oracles(), testing::PrintToStringParamName());

class LargeOracleStepTest : public OracleStepTest {};

TEST_P(LargeOracleStepTest, FollowsAHypothesisAlongALongReference) {
  check(options(300), PairMaker(options(300)).ragged(1100, 1090, 1), 0);
}

INSTANTIATE_TEST_SUITE_P(Cuda, LargeOracleStepTest, cuda_oracles(),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ocd::test
