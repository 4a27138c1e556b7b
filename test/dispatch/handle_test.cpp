#include <thread>

#include "drivers/spec.h"
#include "support/backends.h"

// What a caller can attach to a handle: hooks, and a pool of threads.

namespace tenon::test {
namespace {

class Hooks : public OnEachBackend {};

TEST_P(Hooks, AreToldBeforeAndAfterEachKernel) {
  std::vector<std::string> told;
  const auto tell = [&](const char* who) {
    return [&told, who](const CallEvent& event) {
      told.push_back(who + std::to_string(static_cast<int>(event.stage)) + " " + to_string(event));
      EXPECT_GE(event.seconds, 0);
    };
  };
  const Handle hooked = handle().with_hook(tell("a")).with_hook(tell("b"));
  const Explanation choice = handle().create_operator<Softmax>().explain({{{2, 3}, DType::f32}});
  const std::string call =
      " Softmax{axis=-1, log=false} src=f32[2,3] -> dst=f32[2,3] | " + std::string(choice.kernel);
  Checker<Softmax>(hooked).run({iota({2, 3})});
  EXPECT_THAT(told, testing::ElementsAre("a0" + call, "b0" + call, "a1" + call, "b1" + call));

  told.clear();
  Checker<Softmax>(handle()).run({iota({2, 3})});
  EXPECT_THROW(Checker<Softmax>(hooked).set_param({.axis = 5}).run({iota({2, 3})}), LayoutError);
  EXPECT_THAT(told, testing::IsEmpty());
  EXPECT_THROW(handle().with_hook(nullptr), LayoutError);
}

TEST_P(Hooks, AreToldOfAFailureAndFollowAHandleToAnotherStream) {
  std::vector<CallEvent::Stage> stages;
  Handle hooked =
      handle().with_hook([&](const CallEvent& event) { stages.push_back(event.stage); });
  const bool is_cuda = GetParam() == Backend::cuda;
  if (is_cuda) hooked = hooked.on_stream(nullptr);
  EXPECT_THROW(Checker<Gather>(hooked).run({iota({3}), i64({1}, {3})}), IndexError);
  // A GPU finds the bad index only after the call has been enqueued.
  EXPECT_THAT(stages,
              testing::ElementsAre(CallEvent::Stage::started, is_cuda ? CallEvent::Stage::finished
                                                                      : CallEvent::Stage::failed));
}

INSTANTIATE_TEST_SUITE_P(, Hooks, all_backends(), testing::PrintToStringParamName());

class CallersPool : public WithHandle {
  void SetUp() override { open(Backend::x86); }
};

/// Holds calls that are cut into many tasks to the reference. Those of Cumsum wait for each other.
void check_on_pool(const ParallelFor& pool) {
  const Handle handle = Handle::x86({.threads = 3, .require_tuned = true}, pool);
  Generator random(3);
  const HostTensor line = uniform_int(-9, 9).make({1 << 19}, DType::i32, random);
  EXPECT_EQ(run(handle, Cumsum{}, {line}).dst, run(Handle::naive(), Cumsum{}, {line}).dst);
  EXPECT_EQ(run(handle, NonZero{}, {line}).index, run(Handle::naive(), NonZero{}, {line}).index);
  const HostTensor square = uniform_int(-3, 3).make({400, 40}, DType::f32, random);
  const HostTensor wide = uniform_int(-3, 3).make({40, 400}, DType::f32, random);
  expect_same("dst", run(handle, MatrixMul{}, {square, wide}).dst,
              run(Handle::naive(), MatrixMul{}, {square, wide}).dst, Tolerance{0});
}

TEST_F(CallersPool, RunsTheTasks) {
  int rounds = 0;
  check_on_pool([&](int count, const std::function<void(int)>& task) {
    ++rounds;
    EXPECT_TRUE(count > 1 && count <= 3);
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) threads.emplace_back(task, i);
  });
  EXPECT_GE(rounds, 3);
}

TEST_F(CallersPool, MayRunThemOneAfterAnother) {
  check_on_pool([](int count, const std::function<void(int)>& task) {
    for (int i = count - 1; i >= 0; --i) task(i);
  });
}

TEST_F(CallersPool, ThatRunsNothingIsAnError) {
  EXPECT_THAT([] { check_on_pool([](int, const std::function<void(int)>&) {}); },
              throws<DeviceError>("parallel_for returned without running a task"));
}

TEST_F(CallersPool, KeepsOneDnnFromStartingThreadsOfItsOwn) {
  const Handle pooled = Handle::x86({.threads = 2}, [](int, const std::function<void(int)>&) {});
  const Explanation choice = pooled.create_operator<Convolution>().explain(
      {{{2, 16, 20, 20}, DType::f32}, {{16, 16, 3, 3}, DType::f32}});
  EXPECT_EQ(choice.kernel, "x86.tiles");
  EXPECT_THAT(to_string(choice), testing::HasSubstr("x86.onednn: declines: oneDNN runs on OpenMP"));
}

}  // namespace
}  // namespace tenon::test
