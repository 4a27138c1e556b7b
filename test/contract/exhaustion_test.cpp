#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "support/backends.h"

// Calls that run out of memory or of threads. A limit on the address space brings about both, since
// each thread needs a stack.

namespace tenon::test::exhaustion {
namespace {

constexpr rlim_t kMiB = 1 << 20;

/// For a scope, lets the process map only this many bytes more than it has mapped.
class Shortage {
 public:
  explicit Shortage(rlim_t spare) {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit limit{pages * getpagesize() + spare, before_.rlim_max};
    setrlimit(RLIMIT_AS, &limit);
  }
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;
  ~Shortage() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

/// The message of the `Exception` that `call` throws in a shortage, or "" if it throws nothing.
template <class Exception>
std::string error_with(rlim_t spare, const std::function<void()>& call) {
  try {
    const Shortage shortage(spare);
    call();
  } catch (const Exception& error) {
    return error.what();
  }
  return "";
}

class Exhaustion : public WithHandle {
 protected:
  void SetUp() override {
    if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr)
      GTEST_SKIP() << "a sanitizer ends the process when it runs out of memory";
    open(Backend::x86);
  }
};

TEST_F(Exhaustion, ABufferSaysHowLargeItWas) {
  EXPECT_EQ(error_with<std::bad_alloc>(kMiB, [&] { const Buffer buffer(handle(), 1 << 30); }),
            "out of memory: 1073741824 bytes are needed for a Buffer");
}

TEST_F(Exhaustion, TheReferenceNamesItsScratch) {
  const float one = 1;
  const TensorLayout longest({1, 1, 1 << 27}, DType::f32);
  const Buffer dst(handle(), longest.span_bytes());
  const ConstTensorND single{&one, {{1, 1, 1}, DType::f32}};
  const auto op = Handle::naive().create_operator<Convolution>();
  const auto call = [&] {
    op.exec({single.broadcast(longest.shape()), single}, {dst.tensor(longest)});
  };
  EXPECT_EQ(error_with<std::bad_alloc>(kMiB, call),
            "out of memory: 1073741824 bytes are needed for the scratch of a naive kernel");
}

TEST_F(Exhaustion, OneDnnFailsWithAnErrorOrWorksAndTheHandleStaysUsable) {
  const auto op = Handle::x86({.threads = 1}).create_operator<Convolution>().pinned("x86.onednn");
  const std::vector<float> ones(1 << 16, 1);
  std::vector<float> sums(ones.size());
  const Buffer scratch(handle(), 16 * kMiB);
  std::set<std::string> errors;
  for (int64_t spare = 0; spare <= 320; spare += 4) {
    const int64_t width = 3 + spare;  // Each new shape needs a plan and code of its own.
    const TensorND dst{sums.data(), {{1, 16, 6, width - 2}, DType::f32}};
    const auto call = [&] {
      op.exec({{ones.data(), {{1, 16, 8, width}, DType::f32}},
               {ones.data(), {{16, 16, 3, 3}, DType::f32}}},
              {dst}, scratch.workspace());
    };
    std::fill(sums.begin(), sums.end(), 0);
    const std::string error = error_with<std::bad_alloc>(spare * kMiB, call);
    errors.insert(error.substr(error.empty() ? 0 : error.find(" for ")));
    if (!error.empty()) call();
    EXPECT_EQ(std::count(sums.begin(), sums.end(), 16 * 3 * 3), dst.layout.numel()) << spare;
  }
  EXPECT_THAT(errors, testing::ElementsAre("", " for a oneDNN plan",
                                           " for the code that oneDNN generates"));
}

TEST_F(Exhaustion, ATeamThatCannotStartIsAnErrorAndTheHandleStaysUsable) {
  const Handle many = Handle::x86({.threads = 64});
  const std::vector<float> ones(256 * 256, 1);
  const ConstTensorND square{ones.data(), {{256, 256}, DType::f32}};
  const Buffer scratch(many, 64 * kMiB);
  for (const char* kernel : {"x86.tiles", "x86.onednn"}) {
    std::vector<float> sums(square.layout.numel());
    const auto op = many.create_operator<MatrixMul>().pinned(kernel);
    const auto call = [&] {
      op.exec({square, square}, {{sums.data(), square.layout}}, scratch.workspace());
    };
    // Each of the caller's threads has a team of its own, so a new thread has none yet.
    std::thread([&] {
      EXPECT_THAT(error_with<DeviceError>(4 * kMiB, call),
                  testing::StartsWith("out of threads: a team of 64 could not be started"));
      call();
    }).join();
    EXPECT_THAT(sums, testing::Each(256)) << kernel;
  }
}

}  // namespace
}  // namespace tenon::test::exhaustion
