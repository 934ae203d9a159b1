// The fixture of every test that runs on a device. The test's full name says where it runs:
//
//   Cuda    On the GPU, and skipped without one. Any other test runs on the CPU.
//   Large   Too large to simulate, and skipped when GPUSIM=1.
//
// Nothing else may skip a test. Instantiate a suite with the prefixes `Cpu` and `Cuda` to run one
// body on both back ends.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <memory>
#include <ostream>
#include <string>
#include <string_view>

#include "host/device/device.hpp"

namespace ocd::test {

class DeviceTest : public testing::Test {
 protected:
  void SetUp() override {
    if (on_gpu() && !Device::cuda_available()) {
      GTEST_SKIP() << "needs a GPU";
    }
    if (name_has("Large") && simulated()) {
      GTEST_SKIP() << "too large to simulate";
    }
    device_ = std::make_unique<Device>(on_gpu() ? DeviceKind::cuda : DeviceKind::cpu, precision());
  }

  virtual Precision precision() const { return Precision::fp32; }

  Device& device() { return *device_; }
  static bool on_gpu() { return name_has("Cuda"); }

  bool has_clusters() {
#if OCD_WITH_CUDA
    return on_gpu() && device().context().limits().clusters;
#else
    return false;
#endif
  }

 private:
  static bool name_has(std::string_view word) {
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    return (std::string(test.test_suite_name()) + '.' + test.name()).find(word) !=
           std::string::npos;
  }

  static bool simulated() {
    const char* flag = std::getenv("GPUSIM");
    return flag != nullptr && std::string_view(flag) == "1";
  }

  std::unique_ptr<Device> device_;
};

/// One of the ways to run a suite's bodies, such as a strategy and a precision.
template <class Options>
struct Variant {
  const char* name;
  Options options;

  friend std::ostream& operator<<(std::ostream& out, const Variant& variant) {
    return out << variant.name;
  }
};

template <class Options>
Variant(const char*, Options) -> Variant<Options>;

/// Instantiate it with `testing::PrintToStringParamName()` to name each test after its variant.
template <class Options>
class VariantTest : public DeviceTest, public testing::WithParamInterface<Variant<Options>> {
 protected:
  Options variant() const { return this->GetParam().options; }
};

}  // namespace ocd::test
