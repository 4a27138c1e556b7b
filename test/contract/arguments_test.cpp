#include "common/dispatch/validation.h"
#include "support/backends.h"
#include "support/literals.h"

// What the shared validation accepts and refuses: pointers, outputs, overlap and workspace.

namespace tenon::test {
namespace {

class Arguments : public OnEachBackend {
 protected:
  void SetUp() override {
    OnEachBackend::SetUp();
    if (IsSkipped()) return;
    tensors_.emplace_back(handle(), iota({4, 6}));
    tensors_.emplace_back(handle(), i64({4}, {1, 0, 1, 0}));
    tensors_.emplace_back(handle(), zeros({4096}, DType::u8));
  }

  /// Some columns of one 4 x 6 buffer.
  TensorND columns(int64_t begin, int64_t end, int64_t step = 1) const {
    return tensors_[0].tensor().slice(1, begin, end, step);
  }
  TensorND index() const { return tensors_[1].tensor(); }
  Workspace scratch() const { return {tensors_[2].tensor().data, 4096}; }
  HostTensor buffer() const { return tensors_[0].read(); }

  void set(const TensorND& data, const TensorND& sub, const TensorND& dst) const {
    handle().create_operator<IndexingSetOneHot>().exec({data, index(), sub}, {dst}, scratch());
  }

  void expect_refused(const std::function<void()>& call, const std::string& message) const {
    EXPECT_THAT(call, throws<LayoutError>(message));
    EXPECT_EQ(buffer(), iota({4, 6}));
    EXPECT_EQ(tensors_[2].read(), zeros({4096}, DType::u8));
  }

 private:
  std::vector<DeviceTensor> tensors_;
};

TEST_P(Arguments, InterleavedSlicesOfOneBufferAreAccepted) {
  set(columns(0, 4, 2), columns(5, 6), columns(1, 5, 2));
  EXPECT_EQ(buffer(), f32({4, 6}, {0,  0,  2,  5,  4,  5,  6,  11, 8,  8,  10, 11,  //
                                   12, 12, 14, 17, 16, 17, 18, 23, 20, 20, 22, 23}));
}

TEST_P(Arguments, InPlaceMeansExactlyThePartner) {
  const TensorND data = columns(0, 2);
  expect_refused([&] { set(data, columns(5, 6), columns(1, 3)); },
                 "dst f32[4,2] strides [6,1] overlaps data");
  expect_refused([&] { set(data, columns(5, 6), columns(0, 4, 2)); }, "overlaps data");
  expect_refused([&] { set(data, columns(1, 2), data); }, "overlaps sub");
  const auto pick = handle().create_operator<IndexingOneHot>({.bounds = Bounds::skip});
  expect_refused(
      [&] {
        pick.exec({columns(0, 1), index()}, {columns(0, 1)}, scratch());
      },
      "overlaps src");
}

TEST_P(Arguments, OutputsMustBeDistinct) {
  expect_refused(
      [&] {
        set(columns(0, 2), columns(5, 6), columns(3, 4).broadcast({4, 2}));
      },
      "dst f32[4,2] strides [6,0] is an output, but its elements are not distinct");
  const auto nonzero = handle().create_operator<NonZero>({.capacity = 4});
  const TensorND count = index().slice(0, 3, 4).reshape({});
  const TensorND src = columns(0, 6).reshape({24});
  expect_refused(
      [&] {
        nonzero.exec({src}, {index().reshape({1, 4}), count}, scratch());
      },
      "NonZero: count i64[] overlaps index i64[1,4]");
}

TEST_P(Arguments, OutputsMustHaveTheDeducedShapeAndDType) {
  expect_refused([&] { set(columns(0, 2), columns(5, 6), columns(2, 5)); }, "must be f32[4,2]");
  const TensorND integers(columns(2, 4).data, {{4, 2}, {6, 1}, DType::i32});
  expect_refused([&] { set(columns(0, 2), columns(5, 6), integers); }, "must be f32[4,2]");
}

TEST_P(Arguments, PointersMustBeUsable) {
  const TensorND sub = columns(5, 6);
  expect_refused(
      [&] {
        set(columns(0, 2), {nullptr, sub.layout}, columns(2, 4));
      },
      "sub f32[4,1] strides [6,1] has a null pointer");
  expect_refused(
      [&] {
        set(columns(0, 2), {sub.as<char>() - 2, sub.layout}, columns(2, 4));
      },
      "is not aligned to its element size");
  const TensorLayout below_zero({4, 1}, {-(int64_t{1} << 58), 1}, DType::f32);
  expect_refused(
      [&] {
        set(columns(0, 2), {sub.data, below_zero}, columns(2, 4));
      },
      "reaches outside the address space");
}

TEST_P(Arguments, EmptyTensorsMayBeNull) {
  const auto op = handle().create_operator<IndexingOneHot>();
  EXPECT_NO_THROW(op.exec({{nullptr, {{0, 5}, DType::f32}}, {nullptr, {{0}, DType::i32}}},
                          {{nullptr, {{0, 1}, DType::f32}}}));
  EXPECT_NO_THROW(handle().sync());
}

TEST_P(Arguments, TheWorkspaceMustBeLargeEnoughAndApart) {
  const auto op = handle().create_operator<CountNonZero>({{1}});
  const TensorND src = columns(0, 6, 2);
  const auto count = [&](Workspace workspace) { op.exec({src}, {index()}, workspace); };
  expect_refused([&] { count({nullptr, 4096}); }, "the workspace of 4096 bytes has a null pointer");
  expect_refused([&] { count({scratch().data, SIZE_MAX}); }, "reaches outside the address space");
  expect_refused([&] { count({columns(1, 2).data, 5}); }, "the workspace u8[5] overlaps src");
  expect_refused([&] { count({index().data, 1}); }, "overlaps dst");

  const size_t needed = op.get_workspace_in_bytes({src.layout}, {index().layout});
  op.check_exec({src.layout}, {index().layout}, needed);
  if (needed == 0) return;
  const std::string message = "but this call needs " + std::to_string(needed);
  expect_refused([&] { op.check_exec({src.layout}, {index().layout}, needed - 1); }, message);
  expect_refused([&] { count({scratch().data, needed - 1}); }, message);
}

TEST_P(Arguments, AnImpossibleWorkspaceIsRefused) {
  if (GetParam() == Backend::naive) GTEST_SKIP() << "naive repacks nothing";
  const TensorLayout everything = TensorLayout({}, DType::u8).broadcast({INT64_MAX});
  EXPECT_THAT(
      [&] { handle().create_operator<CountNonZero>().get_workspace_in_bytes({everything}); },
      throws<LayoutError>("CountNonZero: the workspace overflows 64 bits"));
}

TEST_P(Arguments, ACallWithoutElementsIsFreeWhateverItsOtherExtents) {
  const auto expect_free = [&]<class Op>(const Op& param, const InputsOf<Op, TensorLayout>& in) {
    EXPECT_EQ(handle().create_operator(param).get_workspace_in_bytes(in), 0U) << Op::signature.name;
  };
  const int64_t huge = int64_t{1} << 58;
  const TensorND wide(nullptr, {{0, huge}, DType::f32});
  const TensorND tall(nullptr, {{huge, 0}, DType::f32});
  const TensorND none(nullptr, {{0}, DType::f32});
  expect_free(LayerNorm{}, {wide.layout});
  expect_free(MatrixMul{}, {wide.layout, tall.layout});
  expect_free(BatchNorm{}, {tall.layout});
  handle().create_operator<BatchNorm>().exec({tall}, {tall, none, none});
}

TEST_P(Arguments, GroupsWithoutPixelsAreCheapWhateverTheirChannels) {
  const TensorLayout src({3, int64_t{1} << 40, 0}, DType::f32);
  const TensorLayout statistics({3, 2}, DType::f32);
  const auto forward = handle().create_operator<GroupNorm>({.groups = 2});
  const auto backward = handle().create_operator<GroupNormBackward>({.groups = 2});
  EXPECT_LT(forward.get_workspace_in_bytes({src}), 1U << 20);
  EXPECT_LT(backward.get_workspace_in_bytes({src, src, statistics, statistics}), 1U << 20);
}

TEST(Pointers, AnOutputThatIsItsInputIsNotLookedUpAgain) {
  struct Counting : detail::Device {
    using Device::Device;
    void repack(const ConstTensorND& /*src*/, const TensorND& /*dst*/) const override {}
    const char* rejects(const void* pointer) const override {
      asked.push_back(pointer);
      return nullptr;
    }
    mutable std::vector<const void*> asked;
  } device(HandleInfo{});

  float a = 0, b = 0, c = 0;
  const std::vector<ConstTensorND> weights = {{&a, {}}, {&b, {}}};
  const std::vector<TensorND> new_weights = {{&a, {}}, {&c, {}}};
  const std::array<std::span<const ConstTensorND>, 1> in = {weights};
  const std::array<std::span<const TensorND>, 1> out = {new_weights};
  detail::check_memory(AdamW::signature, device, in, out, {});
  EXPECT_THAT(device.asked, testing::ElementsAre(&a, &b, &c));
}

INSTANTIATE_TEST_SUITE_P(, Arguments, all_backends(), testing::PrintToStringParamName());

}  // namespace
}  // namespace tenon::test
