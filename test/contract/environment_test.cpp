#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <thread>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "support/backends.h"

// Calls from the places where a framework makes them: many threads, a parallel region, a child.

namespace tenon::test {
namespace {

/// A call of one operator, with its known result.
template <class Op>
class Known {
 public:
  Known(const Handle& handle, const Op& param, const InputsOf<Op, HostTensor>& inputs)
      : op_(handle.create_operator(param)),
        inputs_(detail::copy_items(detail::input_fields<Op>(inputs))) {
    const auto want = Checker<Op>(Handle::naive()).set_param(param).run(inputs);
    want_ = detail::copy_items(detail::output_fields<Op>(want));
  }

  bool is_right() const {
    using detail::map_items;
    const Handle& handle = op_.handle();
    const auto in =
        map_items(inputs_, [&](const HostTensor& x) { return DeviceTensor(handle, x); });
    const auto out = map_items(want_, [&](const HostTensor& x) {
      return DeviceTensor(handle, {x.shape(), x.dtype()});
    });
    const auto layout = [](const DeviceTensor& x) { return x.layout(); };
    const Buffer scratch(
        handle, op_.get_workspace_in_bytes(detail::make_inputs<Op>(map_items(in, layout)),
                                           detail::make_outputs<Op>(map_items(out, layout))));
    op_.exec(
        detail::make_inputs<Op>(
            map_items(in, [](const DeviceTensor& x) { return ConstTensorND(x.tensor()); })),
        detail::make_outputs<Op>(map_items(out, [](const DeviceTensor& x) { return x.tensor(); })),
        scratch.workspace());
    return map_items(out, [](const DeviceTensor& x) { return x.read(); }) == want_;
  }

 private:
  Operator<Op> op_;
  detail::HostTensors inputs_, want_;
};

/// Calls large enough to run in parallel: one of our own kernels, and a vendor's, whose threads
/// each sum a part of the batch.
class Job {
 public:
  explicit Job(const Handle& handle)
      : own_(handle, {.capacity = 4000}, {make(sparse(0.01), {500, 601})}),
        vendor_(handle, {},
                {make(uniform_int(1, 3), {8, 8, 6, 6}), make(uniform_int(1, 3), {8, 8, 8, 8}),
                 make(uniform_int(1, 3), {8, 8, 3, 3})}) {}

  bool is_right() const { return own_.is_right() && vendor_.is_right(); }

 private:
  static HostTensor make(const Rng& rng, const Shape& shape) {
    Generator random(1);
    return rng.make(shape, DType::f32, random);
  }

  Known<NonZero> own_;
  Known<ConvolutionBackwardFilter> vendor_;
};

class Environment : public OnEachBackend {};

TEST_P(Environment, ManyThreadsShareOneOperator) {
  const Job job(handle());
  std::atomic<int> right = 0;
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 3; ++i) right += job.is_right() ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(right, 12);
}

TEST_P(Environment, AnOperatorKeepsItsHandleAlive) {
  const Job job(handle());
  open(GetParam());  // Drops the last other reference.
  EXPECT_TRUE(job.is_right());
}

TEST_P(Environment, TheRoundingModeIsLeftAsFound) {
  const Job job(handle());
  std::fesetround(FE_UPWARD);
  const bool right = job.is_right();
  const volatile float tiny = 1e-30F;
  const volatile float sum = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(right);
  EXPECT_GT(sum, 1);
}

INSTANTIATE_TEST_SUITE_P(, Environment, all_backends(), testing::PrintToStringParamName());

class CpuEnvironment : public OnEachBackend {};

TEST_P(CpuEnvironment, AForkedChildGetsTheSameResult) {
  const Job job(handle());
  ASSERT_TRUE(job.is_right());
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(120);  // A hang becomes a failure.
    _exit(job.is_right() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

#ifdef _OPENMP
TEST_P(CpuEnvironment, CallsWorkInsideAParallelRegionAndLeaveOpenMpAsFound) {
  const Job job(handle());
  const int before = omp_get_max_threads();
  omp_set_num_threads(5);
  EXPECT_TRUE(job.is_right());
  EXPECT_EQ(omp_get_max_threads(), 5);
  omp_set_num_threads(before);

  int wrong = 0;
#pragma omp parallel num_threads(3) reduction(+ : wrong)
  wrong += job.is_right() ? 0 : 1;
  EXPECT_EQ(wrong, 0);
}
#endif

INSTANTIATE_TEST_SUITE_P(, CpuEnvironment, testing::Values(Backend::naive, Backend::x86),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tenon::test
