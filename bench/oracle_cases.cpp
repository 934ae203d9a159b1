// The oracle: optimal sets, distances alone, and the one-row update of a decoding loop.

#include <algorithm>

#include "bench/families.hpp"
#include "bench/oracle_problem.hpp"

namespace ocd::bench {
namespace {

class OracleTrial : public Trial {
 public:
  OracleTrial(const OracleSpec& spec, OracleStrategy strategy)
      : problem_(shared_problem<OracleProblem>(spec)),
        options_{spec.vocabulary, kEndToken, strategy} {}

  Counters counters() const override {
    return {{"l2_warm", 1},
            {"cells", problem_.cells},
            {"rows", static_cast<double>(problem_.spec.length + 1)}};
  }

 protected:
  const OracleProblem& problem_;
  OracleOptions options_;
};

class DistancesTrial : public OracleTrial {
 public:
  DistancesTrial(const OracleSpec& spec, OracleStrategy strategy)
      : OracleTrial(spec, strategy),
        distances_(spec.batch * sizeof(std::int32_t)),
        workspace_(oracle_workspace_bytes({spec.batch, spec.length, /*prefixes=*/0})) {}

  void enqueue() const override {
    optimal_completions(context(), options_, problem_.references.view(), problem_.hypotheses.view(),
                        {.distances = {distances_.data<std::int32_t>(), {problem_.spec.batch}}},
                        workspace_.bytes());
  }

  void poison() const override { distances_.poison(); }

  void verify() const override {
    for (const auto& [pair, rows] : problem_.expected) {
      const int distance = rows.back().minimum + rows.back().end_regret;
      if (distances_.download<std::int32_t>(pair, 1).front() != distance) {
        throw std::runtime_error("wrong distance for pair " + std::to_string(pair));
      }
    }
  }

 private:
  Buffer distances_;
  Buffer workspace_;
};

/// Writes the optimal set of every prefix, which is all that the OCD loss reads.
class SetsTrial : public OracleTrial {
 public:
  SetsTrial(const OracleSpec& spec, OracleStrategy strategy)
      : OracleTrial(spec, strategy),
        prefixes_(spec.length + 1),
        capacity_(std::min<Index>(spec.vocabulary, spec.length + 1)),
        tokens_(prefixes_ * spec.batch * capacity_ * sizeof(Token)),
        counts_(prefixes_ * spec.batch * sizeof(std::int32_t)) {}

  void poison() const override {
    tokens_.poison();
    counts_.poison();
  }

  void verify() const override {
    const Index batch = problem_.spec.batch;
    for (const auto& [pair, rows] : problem_.expected) {
      const auto counts = counts_.download_rows<std::int32_t>(pair, prefixes_, 1, batch);
      const auto tokens =
          tokens_.download_rows<Token>(pair * capacity_, prefixes_, capacity_, batch * capacity_);
      for (Index row = 0; row < prefixes_; ++row) {
        const auto set = row < std::ssize(rows) ? rows[row].tokens : reference::Tokens{};
        if (counts[row] != std::ssize(set) ||
            !std::equal(set.begin(), set.end(), tokens.begin() + row * capacity_)) {
          throw std::runtime_error("wrong set for pair " + std::to_string(pair) + ", prefix " +
                                   std::to_string(row));
        }
      }
    }
  }

 protected:
  Index prefixes() const { return prefixes_; }

  Completions completions(Index first, Index count) const {
    const Index batch = problem_.spec.batch;
    return {
        .tokens = {tokens_.data<Token>() + first * batch * capacity_, {count, batch, capacity_}},
        .counts = {counts_.data<std::int32_t>() + first * batch, {count, batch}}};
  }

 private:
  Index prefixes_;
  Index capacity_;
  Buffer tokens_;
  Buffer counts_;
};

class WholeTableTrial : public SetsTrial {
 public:
  WholeTableTrial(const OracleSpec& spec, OracleStrategy strategy)
      : SetsTrial(spec, strategy),
        workspace_(oracle_workspace_bytes({spec.batch, spec.length, prefixes()})) {}

  void enqueue() const override {
    optimal_completions(context(), options_, problem_.references.view(), problem_.hypotheses.view(),
                        {.completions = completions(0, prefixes())}, workspace_.bytes());
  }

 private:
  Buffer workspace_;
};

class RowByRowTrial : public SetsTrial {
 public:
  RowByRowTrial(const OracleSpec& spec, OracleStrategy strategy)
      : SetsTrial(spec, strategy),
        width_(oracle_state_width(spec.length)),
        state_(spec.batch * width_ * sizeof(std::int32_t)) {}

  void enqueue() const override {
    const Sequences& references = problem_.references.view();
    const OracleState state(state_.data<std::int32_t>(), {problem_.spec.batch, width_});
    oracle_begin(context(), options_, references, state, completions(0, 1));
    for (Index row = 1; row < prefixes(); ++row) {
      oracle_advance(context(), options_, references, problem_.hypotheses.view().tokens[row - 1],
                     state, completions(row, 1));
    }
  }

 private:
  Index width_;
  Buffer state_;
};

template <class Work>
void add_case(Cases& cases, const OracleSpec& spec, const std::string& work,
              OracleStrategy strategy) {
  constexpr const char* kStrategies[] = {"automatic", "general", "wavefront"};
  cases.push_back({"oracle/b" + std::to_string(spec.batch) + "/n" + std::to_string(spec.length) +
                       "/v" + std::to_string(spec.vocabulary) +
                       (spec.noisy_copies ? "/noisy/" : "/random/") + work +
                       "/ocd:" + kStrategies[static_cast<int>(strategy)],
                   [=] { return std::make_unique<Work>(spec, strategy); }});
}

void add_whole_tables(Cases& cases, const OracleSpec& spec, OracleStrategy strategy) {
  add_case<WholeTableTrial>(cases, spec, "sets", strategy);
  add_case<DistancesTrial>(cases, spec, "distances", strategy);
}

std::vector<OracleSpec> oracle_specs(Scale scale) {
  if (scale == Scale::tiny) {
    return {{3, 40, 30}, {3, 9, 100, /*noisy_copies=*/false}};
  }
  return {{32, 200, 30},
          {32, 200, 30, /*noisy_copies=*/false},
          {32, 200, 10'000},
          {4096, 1000, 30},
          {8, 8192, 30}};
}

}  // namespace

void add_oracle_cases(Cases& cases, Scale scale) {
  // Beyond this, a thread a pair or a launch a row would take most of the benchmarks' time.
  constexpr Index kShort = 200;
  for (const OracleSpec& spec : oracle_specs(scale)) {
    add_whole_tables(cases, spec, OracleStrategy::wavefront);
    if (spec.length <= kShort) {
      add_whole_tables(cases, spec, OracleStrategy::general);
      add_case<RowByRowTrial>(cases, spec, "row_by_row", OracleStrategy::automatic);
    }
  }
}

}  // namespace ocd::bench
