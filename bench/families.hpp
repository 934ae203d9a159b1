// Each function appends one family's cases.
#pragma once

#include "bench/case.hpp"

namespace ocd::bench {

void add_loss_cases(Cases& cases, Scale scale);
void add_oracle_cases(Cases& cases, Scale scale);
void add_recurrent_cases(Cases& cases, Scale scale);
void add_sweep_cases(Cases& cases, Scale scale);

/// Defined only in a build that found cuDNN.
void add_cudnn_cases(Cases& cases);

}  // namespace ocd::bench
