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

#define OCD_INSTANTIATE(Prefix, Suite, ...)                             \
  INSTANTIATE_TEST_SUITE_P(Prefix, Suite, testing::Values(__VA_ARGS__), \
                           testing::PrintToStringParamName())

/// In fp32.
#define OCD_TEST_ON_BOTH_BACK_ENDS(Suite)                     \
  OCD_INSTANTIATE(Cpu, Suite, Variant{"Fp32", Arithmetic{}}); \
  OCD_INSTANTIATE(Cuda, Suite, Variant{"Fp32", Arithmetic{}})

#define OCD_TEST_IN_BF16(Suite) \
  OCD_INSTANTIATE(CudaRounded, Suite, Variant{"Bf16", Arithmetic{Precision::bf16}})
