#include <cstdlib>
#include <deque>

#include "support/backends.h"
#include "support/literals.h"

namespace tenon::test {
namespace {

using testing::HasSubstr;

const TensorLayout kMatrix({40, 30}, DType::f32);

TEST(Deduction, KeepsChannelsLast) {
  const Handle handle = Handle::naive();
  const TensorLayout image = TensorLayout({2, 5, 7, 3}, DType::f32).permute({0, 3, 1, 2});
  const TensorLayout index({2, 3, 7}, DType::i64);
  const TensorLayout picked =
      handle.create_operator<IndexingOneHot>({2}).deduce_layout({image, index}).dst;
  EXPECT_TRUE(picked.permute({0, 2, 3, 1}).is_contiguous());
  EXPECT_EQ(
      handle.create_operator<IndexingSetOneHot>({2}).deduce_layout({image, index, picked}).dst,
      image);
  EXPECT_EQ(handle.create_operator<CountNonZero>({{2}, true}).deduce_layout({image}).dst.strides(),
            picked.strides());
  EXPECT_TRUE(
      handle.create_operator<CountNonZero>({{2}}).deduce_layout({image}).dst.is_contiguous());
}

TEST(Deduction, CapacityDefaultsToTheWorstCase) {
  const auto [index, count] = Handle::naive().create_operator<NonZero>().deduce_layout({kMatrix});
  EXPECT_EQ(index, TensorLayout({2, 1200}, DType::i64));
  EXPECT_EQ(count, TensorLayout({}, DType::i64));
}

class X86Selection : public WithHandle {
  void SetUp() override { open(Backend::x86); }
};

TEST_F(X86Selection, ExplainsItsChoice) {
  const auto op = handle().create_operator<NonZero>();
  const Explanation choice = op.explain({kMatrix.permute({1, 0})});
  EXPECT_EQ(choice.kernel, "x86.bitmask");
  EXPECT_EQ(choice.candidates.at(0).workspace_bytes,
            op.get_workspace_in_bytes({kMatrix.permute({1, 0})}));
  EXPECT_THAT(to_string(choice),
              testing::MatchesRegex("x86.bitmask: runs, .* repacking src\nnaive: could run.*"));
  EXPECT_THAT(op.kernels(), testing::ElementsAre("x86.bitmask"));
}

TEST_F(X86Selection, PinsByName) {
  const auto op = handle().create_operator<NonZero>();
  const auto pinned = op.pinned(std::string("naive"));
  EXPECT_EQ(pinned.explain({kMatrix}).kernel, "naive");
  EXPECT_EQ(pinned.get_workspace_in_bytes({kMatrix}), 0U);
  EXPECT_EQ(op.explain({kMatrix}).kernel, "x86.bitmask");
  EXPECT_THAT([&] { op.pinned("fast"); },
              throws<UnsupportedError>("no kernel 'fast'; it has x86.bitmask, naive"));
}

TEST(AnyProcessor, AnX86HandleRunsNaiveBelowSse4) {
  if (!TENON_WITH_X86) GTEST_SKIP() << "there is no x86 backend";
  EXPECT_EQ(Checker<NonZero>(Handle::x86()).run({f32({3}, {0, 5, 0})}).index, i64({1, 1}, {1}));
  Checker<NonZero> old(Handle::x86({.max_isa = Isa::baseline}));
  EXPECT_EQ(old.run({f32({3}, {0, 5, 0})}).index, i64({1, 1}, {1}));
  EXPECT_EQ(Checker<Fill>(Handle::x86()).set_param({2.5}).run({}).dst, f32({}, {2.5}));
  const auto op = Handle::x86({.max_isa = Isa::baseline}).create_operator<NonZero>();
  EXPECT_THAT(
      to_string(op.explain({kMatrix})),
      testing::ContainsRegex("x86.bitmask: declines: it needs (SSE4.2|the instruction set)"));
}

TEST_F(X86Selection, HasAvx512ToTest) {
  if (handle().info().isa < Isa::avx512) GTEST_SKIP() << "this processor lacks AVX-512";
  EXPECT_THAT(Checker<NonZero>(handle()).execs({{9}}).reached(),
              testing::Contains("x86.bitmask on avx512"));
}

TEST_F(X86Selection, RefusesBadOptions) {
  EXPECT_THAT([] { Handle::x86({.threads = -1}); }, throws<LayoutError>("threads = -1"));
  EXPECT_THAT([] { Handle::x86({.threads = 1 << 20}); }, throws<LayoutError>("threads = 1048576"));
  EXPECT_THAT([&] { handle().on_stream(nullptr); }, throws<UnsupportedError>("has no streams"));
}

class Calls : public OnEachBackend {
 protected:
  /// An allocator that keeps what it gives.
  auto allocator() {
    return [this](std::string_view name, const TensorLayout& layout) {
      requests.push_back(std::string(name) + " " + to_string(layout));
      return tensors.emplace_back(handle(), zeros(layout.shape(), layout.dtype())).tensor().data;
    };
  }

  std::vector<std::string> requests;
  std::deque<DeviceTensor> tensors;
};

TEST_P(Calls, ExactFormAllocatesExactlyAndIgnoresCapacity) {
  const DeviceTensor src(handle(), f32({2, 3}, {0, 1, 0, 2, 0, 3}));
  const ConstTensorND transposed = src.tensor().permute({1, 0});
  const auto op = handle().create_operator<NonZero>({.capacity = 1});
  const Buffer scratch(handle(), op.get_workspace_in_bytes({transposed.layout}));
  const auto out = op.exec({transposed}, allocator(), scratch.workspace());
  ASSERT_THAT(requests, testing::ElementsAre("index i64[2,3]", "count i64[]"));
  EXPECT_EQ(out.index.data, tensors[0].tensor().data);
  EXPECT_EQ(tensors[0].read(), i64({2, 3}, {0, 1, 2, 1, 0, 1}));  // In logical order.
  EXPECT_EQ(tensors[1].read(), i64({}, {3}));
}

TEST_P(Calls, AnyOperatorCanAllocateItsOutputs) {
  const DeviceTensor src(handle(), iota({2, 3}));
  handle().create_operator<CountNonZero>({{1}}).exec({src.tensor()}, allocator());
  EXPECT_EQ(tensors.at(0).read(), i64({2}, {2, 3}));
}

TEST_P(Calls, AFailingAllocatorLeavesTheHandleUsable) {
  const DeviceTensor src(handle(), iota({4}));
  const auto op = handle().create_operator<NonZero>();
  const Buffer scratch(handle(), op.get_workspace_in_bytes({src.layout()}));
  const auto refuses = [](const TensorLayout&) -> void* { throw std::bad_alloc(); };
  const auto gives_null = [](const TensorLayout&) -> void* { return nullptr; };
  EXPECT_THROW(op.exec({src.tensor()}, refuses, scratch.workspace()), std::bad_alloc);
  EXPECT_THAT([&] { op.exec({src.tensor()}, gives_null, scratch.workspace()); },
              throws<LayoutError>("NonZero: index i64[1,3] has a null pointer"));
  op.exec({src.tensor()}, allocator(), scratch.workspace());
  EXPECT_EQ(tensors.at(0).read(), i64({1, 3}, {1, 2, 3}));
}

TEST_P(Calls, ABadIndexDoesNotPoisonTheDevice) {
  Checker<GatherND> gather(handle());
  EXPECT_THROW(gather.run({iota({3}), i64({1}, {3})}), IndexError);
  EXPECT_EQ(gather.run({iota({3}), i64({1}, {2})}).dst, f32({}, {2}));
}

TEST_P(Calls, VerboseLogsEachCall) {
  setenv("TENON_VERBOSE", "1", 1);
  open(GetParam());
  unsetenv("TENON_VERBOSE");
  testing::internal::CaptureStderr();
  Checker<NonZero>(handle()).run({iota({2, 3})});
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex(R"(tenon: NonZero\{index_dtype=i64, order=by_dimension, )"
                                    R"(capacity=none, fill_value=-1\} src=f32\[2,3\] -> )"
                                    R"(index=i64\[2,5\] count=i64\[\] \| )" +
                                    to_string(GetParam()) +
                                    R"([.a-z0-9]* \| [.0-9]+ ms)"
                                    "\n"));
}

TEST_P(Calls, ABufferRefusesWhatDoesNotFit) {
  const Buffer buffer(handle(), 8);
  std::array<char, 9> host{};
  EXPECT_THAT(
      [&] {
        buffer.tensor({{3}, DType::f32});
      },
      throws<LayoutError>("12 bytes do not fit in its 8"));
  EXPECT_THROW(buffer.upload(host.data(), host.size()), LayoutError);
  EXPECT_THROW(buffer.download(host.data(), host.size()), LayoutError);
}

INSTANTIATE_TEST_SUITE_P(, Calls, all_backends(), testing::PrintToStringParamName());

}  // namespace
}  // namespace tenon::test
