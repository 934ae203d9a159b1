// The fixture of a suite whose bodies run on the CPU and on a GPU.
#pragma once

#include "tests/support/device_test.hpp"

namespace ocd::test {

struct Arithmetic {
  Precision precision = Precision::fp32;
  bool general_only = false;
};

class BackEndTest : public VariantTest<Arithmetic> {
 protected:
  Precision precision() const override { return variant().precision; }
};

}  // namespace ocd::test

/// Instantiates a BackEndTest in fp32.
#define OCD_TEST_ON_BOTH_BACK_ENDS(Suite)                                               \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, testing::Values(Variant{"Fp32", Arithmetic{}}),  \
                           testing::PrintToStringParamName());                          \
  INSTANTIATE_TEST_SUITE_P(Cuda, Suite, testing::Values(Variant{"Fp32", Arithmetic{}}), \
                           testing::PrintToStringParamName())
