// The fused loss and gradient, beside a copy of the same bytes.

#include <ocd/loss.hpp>

#include <random>

#include "bench/families.hpp"
#include "bench/tensor.hpp"
#include "tests/reference/error.hpp"
#include "tests/reference/loss.hpp"

namespace ocd::bench {
namespace {

constexpr Index kBatch = 32;
constexpr Index kMaxTargets = 4;

struct LossSpec {
  Index steps = 0;
  Index vocabulary = 0;
  Format format = Format::bf16;

  Index rows() const { return steps * kBatch; }
  Index size() const { return rows() * vocabulary; }
  bool operator==(const LossSpec&) const = default;
};

/// Random logits, and from one to four distinct targets in every row.
struct LossProblem {
  explicit LossProblem(const LossSpec& wanted)
      : spec(wanted), logits(Tensor::random(spec.format, spec.size(), /*bound=*/5, /*seed=*/1)) {
    std::minstd_rand generator;
    std::vector<Token> all_tokens;
    std::vector<std::int32_t> all_counts;
    for (Index row = 0; row < spec.rows(); ++row) {
      all_counts.push_back(static_cast<std::int32_t>(1 + generator() % kMaxTargets));
      const auto first = static_cast<Index>(generator());
      for (Index target = 0; target < kMaxTargets; ++target) {
        const Index spread = target * (spec.vocabulary / kMaxTargets);
        all_tokens.push_back(static_cast<Token>((first + spread) % spec.vocabulary));
      }
    }
    tokens = Buffer(all_tokens);
    counts = Buffer(all_counts);
  }

  reference::RowLoss expected(Index row) const {
    const Index count = counts.download<std::int32_t>(row, 1).front();
    return reference::row_loss({.logits = logits.download(row * spec.vocabulary, spec.vocabulary),
                                .set = tokens.download<Token>(row * kMaxTargets, count)},
                               {});
  }

  LossSpec spec;
  Tensor logits;
  Buffer tokens;
  Buffer counts;
};

/// Reads the logits and writes as many bytes elsewhere.
class StreamingTrial : public Trial {
 public:
  explicit StreamingTrial(const LossSpec& spec)
      : problem_(shared_problem<LossProblem>(spec)), written_(spec.format, spec.size()) {}

  void poison() const override { written_.buffer().poison(); }

  /// Where the bytes far exceed the cache, each run evicts what the last one left.
  Counters counters() const override {
    const double bytes = 2.0 * static_cast<double>(written_.buffer().size());
    return {{"bytes", bytes}, {"l2_warm", bytes < 4.0 * device_properties().l2CacheSize ? 1 : 0}};
  }

 protected:
  const LossProblem& problem_;
  Tensor written_;
};

class CopyTrial : public StreamingTrial {
 public:
  using StreamingTrial::StreamingTrial;

  void enqueue() const override {
    check(cudaMemcpyAsync(written_.buffer().data(), problem_.logits.buffer().data(),
                          written_.buffer().size(), cudaMemcpyDeviceToDevice, stream()));
  }

  void verify() const override {
    require_close("copy", relative_error(written_, problem_.logits), 0);
  }
};

class LossTrial : public StreamingTrial {
 public:
  LossTrial(const LossSpec& spec, LossStrategy strategy)
      : StreamingTrial(spec), strategy_(strategy), losses_(Format::fp32, spec.rows()) {}

  void enqueue() const override {
    const Index steps = problem_.spec.steps;
    const Index vocabulary = problem_.spec.vocabulary;
    try {
      softmax_kl(context(), {.strategy = strategy_},
                 {problem_.logits.real(), {steps, kBatch, vocabulary}},
                 {.tokens = {problem_.tokens.data<Token>(), {steps, kBatch, kMaxTargets}},
                  .counts = {problem_.counts.data<std::int32_t>(), {steps, kBatch}}},
                 {.losses = {losses_.buffer().data<float>(), {steps, kBatch}},
                  .gradient = {written_.real(), {steps, kBatch, vocabulary}}});
    } catch (const std::invalid_argument& refusal) {
      if (strategy_ == LossStrategy::resident) {
        throw Unsupported(refusal.what());  // The row is too long for this card.
      }
      throw;
    }
  }

  void poison() const override {
    StreamingTrial::poison();
    losses_.buffer().poison();
  }

  void verify() const override {
    const LossSpec& spec = problem_.spec;
    for (const Index row : {Index{0}, spec.rows() / 2 + 1, spec.rows() - 1}) {
      const reference::RowLoss expected = problem_.expected(row);
      const std::vector gradient = written_.download(row * spec.vocabulary, spec.vocabulary);
      require_close("loss", reference::relative_error(losses_.download(row, 1), {expected.loss}),
                    1e-3);
      require_close("gradient", reference::relative_error(gradient, expected.gradient),
                    spec.format == Format::bf16 ? 1e-2 : 1e-3);
    }
  }

 private:
  LossStrategy strategy_;
  Tensor losses_;
};

std::vector<LossSpec> loss_specs(Scale scale, Format format) {
  if (scale == Scale::tiny) {
    return {{1, 32, format}, {1, 1001, format}};
  }
  constexpr Index kTranscriptSteps = 130;
  std::vector<LossSpec> specs{{kTranscriptSteps, 32, format}, {kTranscriptSteps, 1000, format}};
  for (const Index vocabulary : {32, 1000, 10'000, 32'000, 50'257, 128'000, 250'000}) {
    const Index bytes = Index{vocabulary < 1000 ? 128 : 512} << 20;
    specs.push_back({bytes / (kBatch * vocabulary * size_of(format)), vocabulary, format});
  }
  return specs;
}

void add_variants(Cases& cases, const LossSpec& spec) {
  const std::string name = "loss/v" + std::to_string(spec.vocabulary) + "/rows" +
                           std::to_string(spec.rows()) + "/" + name_of(spec.format);
  const auto loss = [=](LossStrategy strategy) {
    return [=] { return std::make_unique<LossTrial>(spec, strategy); };
  };
  const auto copy = [=] { return std::make_unique<CopyTrial>(spec); };
  cases.push_back({name + "/ocd:resident", loss(LossStrategy::resident)});
  cases.push_back({name + "/ocd:general", loss(LossStrategy::general)});
  // The driver may give a graph's copy and a stream's to different engines.
  cases.push_back({name + "/copy:graph", copy, Launch::graph_or_eager});
  cases.push_back({name + "/copy:eager", copy, Launch::eager});
}

}  // namespace

void add_loss_cases(Cases& cases, Scale scale) {
  for (const Format format : {Format::bf16, Format::fp32}) {
    for (const LossSpec& spec : loss_specs(scale, format)) {
      add_variants(cases, spec);
    }
  }
}

}  // namespace ocd::bench
