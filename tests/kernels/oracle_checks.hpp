// How the oracle's tests make pairs and compare results.
#pragma once

#include <gtest/gtest.h>

#include <ocd/oracle.hpp>

#include <algorithm>
#include <ostream>
#include <vector>

#include "tests/kernels/device_oracle.hpp"
#include "tests/reference/oracle.hpp"
#include "tests/support/device_test.hpp"
#include "tests/support/numbers.hpp"

namespace ocd::reference {

inline std::ostream& operator<<(std::ostream& out, const Completion& completion) {
  return out << "tokens " << testing::PrintToString(completion.tokens) << ", minimum "
             << completion.minimum << ", end regret " << completion.end_regret;
}

}  // namespace ocd::reference

namespace ocd::test {

/// Draws sequences over a vocabulary, without its end token.
class PairMaker {
 public:
  explicit PairMaker(const OracleOptions& options) : options_(options) {}

  /// Half of its tokens repeat earlier ones, as sets would never hold a duplicate otherwise.
  Tokens sequence(Index length) {
    Tokens tokens;
    for (Index i = 0; i < length; ++i) {
      const bool repeat = i > 0 && random_.integer(0, 1) == 0;
      tokens.push_back(repeat ? tokens[random_.integer(0, i - 1)] : token());
    }
    return tokens;
  }

  /// What a half-trained model says: one token in four is dropped, replaced or inserted.
  Tokens noisy_copy(const Tokens& reference, Index length) {
    Tokens copy;
    for (Index next = 0; std::ssize(copy) < length;) {
      const int roll = random_.integer(0, 11);
      const bool dropped = roll == 0;
      const bool replaced = roll == 1;
      const bool inserted = roll == 2 || next >= std::ssize(reference);
      if (!dropped) {
        copy.push_back(replaced || inserted ? token() : reference[next]);
      }
      next += inserted ? 0 : 1;
    }
    return copy;
  }

  /// Adds a reference twice: with a noisy copy, and with an unrelated hypothesis.
  void add_to(Pairs& pairs, Index reference_length, Index hypothesis_length) {
    const Tokens reference = sequence(reference_length);
    pairs.add(reference, noisy_copy(reference, hypothesis_length));
    pairs.add(reference, sequence(hypothesis_length));
  }

  /// The longest pairs that the bounds allow, and then `2 * others` of any lengths within them.
  Pairs ragged(Index reference_length, Index hypothesis_length, int others) {
    Pairs pairs;
    add_to(pairs, reference_length, hypothesis_length);
    for (int i = 0; i < others; ++i) {
      const Index shorter = random_.integer(0, reference_length);
      add_to(pairs, shorter, random_.integer(0, hypothesis_length));
    }
    return pairs;
  }

 private:
  /// Favours the vocabulary's last token, which lies at the edge of any table of tokens.
  Token token() {
    const Token last = options_.vocabulary - 2;
    const Token drawn = random_.integer(0, 15) == 0 ? last : random_.integer(0, last);
    return drawn < options_.end_token ? drawn : drawn + 1;
  }

  OracleOptions options_;
  Random random_;
};

/// For each pair, the first `prefixes` rows. Those past the hypothesis are zeros.
inline std::vector<Rows> reference_rows(const Pairs& pairs, Token end_token, Index prefixes) {
  std::vector<Rows> sequences;
  for (std::size_t i = 0; i < pairs.references.size(); ++i) {
    sequences.push_back(
        reference::completions(pairs.references[i], pairs.hypotheses[i], end_token));
    sequences.back().resize(prefixes);
  }
  return sequences;
}

inline std::vector<std::int32_t> reference_distances(const Pairs& pairs) {
  std::vector<std::int32_t> distances(pairs.references.size());
  std::ranges::transform(pairs.references, pairs.hypotheses, distances.begin(),
                         reference::edit_distance);
  return distances;
}

/// Reports the first row that differs.
inline testing::AssertionResult same_rows(const std::vector<Rows>& actual,
                                          const std::vector<Rows>& expected) {
  for (std::size_t pair = 0; pair < expected.size(); ++pair) {
    for (std::size_t prefix = 0; prefix < expected[pair].size(); ++prefix) {
      if (actual.at(pair).at(prefix) != expected[pair][prefix]) {
        return testing::AssertionFailure()
               << "pair " << pair << ", prefix " << prefix << "\n     has " << actual[pair][prefix]
               << "\n  and not " << expected[pair][prefix];
      }
    }
  }
  return testing::AssertionSuccess();
}

class OracleStrategyTest : public VariantTest<OracleStrategy> {
 protected:
  OracleOptions options(Token vocabulary, Token end_token = 0) const {
    return {vocabulary, end_token, variant()};
  }
};

inline auto cpu_oracles() {
  return testing::Values(Variant{"General", OracleStrategy::general});
}

inline auto cuda_oracles() {
  return testing::Values(Variant{"General", OracleStrategy::general},
                         Variant{"Wavefront", OracleStrategy::wavefront});
}

}  // namespace ocd::test
