#pragma once

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "cuda/deviceless/h100.h"
#include "cuda/vendor/cudnn.h"
#include "emulator/gpu.h"
#include "tenon/checker/random.h"
#include "tenon/tenon.h"

// These tests join the emulator's CUDA backend to the real cuDNN, which plans for an H100 that it
// knows from a description. A query then takes every step that it would take on a card.

namespace tenon::test {

class WithAbsentH100 : public testing::Test {
 protected:
  void SetUp() override {
    // Once this is loaded, it is what cuDNN gets when it opens the driver by name.
    ASSERT_NE(dlopen(TENON_STUB_DRIVER, RTLD_NOW), nullptr) << dlerror();
    const char* failure = detail::cuda::load_cudnn();
    // cuDNN opens and closes NVRTC for each engine that it asks, which is slow unless it is held.
    if (failure == nullptr && dlopen(TENON_NVRTC, RTLD_NOW) == nullptr) failure = dlerror();
    if (failure != nullptr) {
      if (std::getenv("CI") == nullptr && std::getenv("TENON_REQUIRE_GPU") == nullptr)
        GTEST_SKIP() << failure;
      FAIL() << failure;
    }
    emulator::select_gpu("h100");
    detail::cuda::plan_for({{kH100, /*compiles=*/false}});
  }

  /// From now on, NVRTC compiles the kernel of each engine that needs one.
  static void compile_kernels() { detail::cuda::plan_for({{kH100, /*compiles=*/true}}); }

  /// How many random problems a sweep takes.
  static int cases(int by_default) {
    const char* const given = std::getenv("TENON_CASES");
    return given != nullptr ? std::atoi(given) : by_default;
  }
};

template <class T>
T one_of(Generator& random, std::initializer_list<T> values) {
  return values.begin()[random.between(0, std::ssize(values) - 1)];
}

}  // namespace tenon::test
