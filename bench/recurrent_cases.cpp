// ocd's recurrent layers: each strategy, and a sweep over the blocks that share the weights.

#include "bench/families.hpp"
#include "bench/ocd_layer.hpp"
#include "bench/recurrent_problem.hpp"
#include "bench/recurrent_workloads.hpp"

namespace ocd::bench {
namespace {

class RecurrentTrial : public Trial {
 public:
  RecurrentTrial(const RecurrentWorkload& workload, const RecurrentOptions& options)
      : workload_(workload),
        problem_(shared_problem<RecurrentProblem>(workload.spec)),
        layer_(problem_, options) {}

  void enqueue() const override { layer_.enqueue(workload_.pass); }
  void poison() const override { layer_.results().poison(); }
  void verify() const override {
    problem_.verify(layer_.results(), workload_.pass, workload_.precision);
  }
  Counters counters() const override {
    return {{"l2_warm", 1}, {"cluster_blocks", layer_.plan().cluster_blocks}};
  }

 private:
  RecurrentWorkload workload_;
  const RecurrentProblem& problem_;
  OcdLayer layer_;
};

/// Adds nothing if the options force a strategy that does not fit the shape or the card.
void add_case(Cases& cases, std::string name, const RecurrentWorkload& workload,
              RecurrentStrategy strategy, int cluster_blocks = 0) {
  const RecurrentOptions options{workload.spec.cell, Direction::both, workload.precision, strategy,
                                 cluster_blocks};
  if (strategy == RecurrentStrategy::cluster || strategy == RecurrentStrategy::grid) {
    try {
      plan_recurrent(context().limits(), options, workload.spec.shape());
    } catch (const std::invalid_argument&) {
      return;
    }
  }
  cases.push_back(
      {std::move(name), [=] { return std::make_unique<RecurrentTrial>(workload, options); }});
}

}  // namespace

void add_recurrent_cases(Cases& cases, Scale scale) {
  for (const RecurrentWorkload& workload : recurrent_workloads(scale)) {
    const std::string name = "recurrent/" + workload.name();
    add_case(cases, name + "/ocd:automatic", workload, RecurrentStrategy::automatic);
    add_case(cases, name + "/ocd:general", workload, RecurrentStrategy::general);
    add_case(cases, name + "/ocd:grid", workload, RecurrentStrategy::grid);
  }
}

void add_sweep_cases(Cases& cases, Scale scale) {
  for (const RecurrentWorkload& workload : sweep_workloads(scale)) {
    for (const int blocks : {1, 2, 4, 8, 12, 16}) {
      add_case(cases, "sweep/" + workload.name() + "/blocks:" + std::to_string(blocks), workload,
               RecurrentStrategy::cluster, blocks);
    }
    for (const int blocks : {8, 16, 24, 32, 48, 64}) {
      if (8 * blocks <= workload.spec.hidden) {  // Past that, most blocks would hold only padding.
        add_case(cases, "sweep/grid/" + workload.name() + "/blocks:" + std::to_string(blocks),
                 workload, RecurrentStrategy::grid, blocks);
      }
    }
  }
}

}  // namespace ocd::bench
