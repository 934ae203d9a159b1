#include "bench/oracle_problem.hpp"

#include <algorithm>
#include <random>
#include <set>

namespace ocd::bench {
namespace {

using reference::Tokens;

class TokenSource {
 public:
  explicit TokenSource(Token vocabulary) : token_(kEndToken + 1, vocabulary - 1) {}

  Tokens random(Index length) {
    Tokens tokens(length);
    std::ranges::generate(tokens, [&] { return token_(generator_); });
    return tokens;
  }

  /// Substitutions, insertions and deletions are equally likely. The copy is never the longer.
  Tokens noisy_copy(const Tokens& original) {
    enum Edit : std::uint8_t { substitute, insert, drop };
    std::discrete_distribution<int> edits{1, 1, 1, /*keep=*/12};
    Tokens copy;
    for (const Token token : original) {
      const int edit = edits(generator_);
      if (edit == substitute || edit == insert) {
        copy.push_back(token_(generator_));
      }
      if (edit != substitute && edit != drop) {
        copy.push_back(token);
      }
    }
    copy.resize(std::min(copy.size(), original.size()));
    return copy;
  }

 private:
  std::mt19937 generator_;
  std::uniform_int_distribution<Token> token_;
};

/// The reference is quadratic, so long pairs get a single check.
std::set<Index> pairs_to_check(const OracleSpec& spec) {
  if (spec.length > 1000) {
    return {spec.batch - 1};
  }
  return {0, spec.batch / 2, spec.batch - 1};
}

}  // namespace

DeviceSequences::DeviceSequences(const std::vector<Tokens>& sequences, Index padded_length) {
  const Index batch = std::ssize(sequences);
  Tokens tokens(padded_length * batch, kEndToken);
  std::vector<std::int32_t> lengths;
  for (Index sequence = 0; sequence < batch; ++sequence) {
    lengths.push_back(static_cast<std::int32_t>(sequences[sequence].size()));
    for (Index step = 0; step < lengths.back(); ++step) {
      tokens[step * batch + sequence] = sequences[sequence][step];
    }
  }
  tokens_ = Buffer(tokens);
  lengths_ = Buffer(lengths);
  view_ = {{tokens_.data<Token>(), {padded_length, batch}},
           {lengths_.data<std::int32_t>(), {batch}}};
}

OracleProblem::OracleProblem(const OracleSpec& wanted) : spec(wanted) {
  TokenSource source(spec.vocabulary);
  std::vector<Tokens> all_references;
  std::vector<Tokens> all_hypotheses;
  for (Index pair = 0; pair < spec.batch; ++pair) {
    all_references.push_back(source.random(spec.length));
    all_hypotheses.push_back(spec.noisy_copies ? source.noisy_copy(all_references.back())
                                               : source.random(spec.length));
    cells += static_cast<double>(spec.length * std::ssize(all_hypotheses.back()));
  }
  references = DeviceSequences(all_references, spec.length);
  hypotheses = DeviceSequences(all_hypotheses, spec.length);
  for (const Index pair : pairs_to_check(spec)) {
    expected[pair] = reference::completions(all_references[pair], all_hypotheses[pair], kEndToken);
  }
}

}  // namespace ocd::bench
