// Times the three kernel families beside their peers. See README.md.

#include "bench/families.hpp"
#include "bench/runner.hpp"

namespace ocd::bench {
namespace {

Cases kernel_cases(Scale scale) {
  Cases cases;
  add_loss_cases(cases, scale);
  add_oracle_cases(cases, scale);
  add_recurrent_cases(cases, scale);
  add_sweep_cases(cases, scale);
#if OCD_WITH_CUDNN
  // Last, so that a fault in the peer costs none of our results. No simulator runs it.
  if (scale == Scale::full) {
    add_cudnn_cases(cases);
  }
#endif
  return cases;
}

}  // namespace
}  // namespace ocd::bench

int main(int argc, char** argv) {
  return ocd::bench::run_cases(argc, argv, ocd::bench::kernel_cases);
}
