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

/// A call large enough to run in parallel, with its known result.
class Job {
 public:
  explicit Job(const Handle& handle) : op_(handle.create_operator<NonZero>({.capacity = 4000})) {
    Generator random(1);
    src_ = sparse(0.01).make({500, 601}, DType::f32, random);
    want_ = Checker<NonZero>(Handle::naive()).set_param(op_.param()).run({src_});
  }

  bool is_right() const {
    const Handle& handle = op_.handle();
    const DeviceTensor src(handle, src_);
    const DeviceTensor index(handle, {want_.index.shape(), DType::i64});
    const DeviceTensor count(handle, {{}, DType::i64});
    const Buffer scratch(handle, op_.get_workspace_in_bytes({src.layout()}));
    op_.exec({src.tensor()}, {index.tensor(), count.tensor()}, scratch.workspace());
    return index.read() == want_.index && count.read() == want_.count;
  }

 private:
  Operator<NonZero> op_;
  HostTensor src_;
  OutputsOf<NonZero, HostTensor> want_;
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
