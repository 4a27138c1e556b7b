#include <cuda_runtime_api.h>

#include <list>

#include "specs/terms.h"
#include "support/backends.h"

#if __has_include(<emulated_ptx.h>)
#include <emulated_ptx.h>
#define TENON_ON_EMULATOR
#endif

// Each main loop of our own products on tensor cores, in each dtype and orientation, over several
// tiles and more stages than the ring holds, with ragged edges. All sums are exact, even in TF32.
// On the emulator, the tests also see which loop ran.

namespace tenon::test {
namespace {

enum class Loop : uint8_t { plain, gathering, copying };

constexpr std::array kMultiplied = {DType::bf16, DType::f16, DType::f32};

/// The order of a batch of matrices in memory.
Dims matrix_order(int rank, bool transposed) {
  if (rank == 2) return transposed ? Dims{1, 0} : Dims{0, 1};
  return transposed ? Dims{0, 2, 1} : Dims{0, 1, 2};
}

class CudaTiles : public WithHandle {
 protected:
  void SetUp() override { open(Backend::cuda); }

  static int64_t multiprocessors() {
    int count = 0;
    EXPECT_EQ(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0), cudaSuccess);
    return count;
  }

  HostTensor draw(const Shape& shape) { return quarters(-2, 2).make(shape, DType::f32, random_); }

  /// Copies values to the device, where their axes lie in `order`, outermost first.
  TensorND put(const HostTensor& values, DType dtype, const Dims& order) {
    const HostTensor converted = values.cast(dtype);
    Dims back = order;
    for (int axis = 0; axis < order.size(); ++axis) back[order[axis]] = axis;
    return held_.emplace_back(handle(), HostTensor(converted.view().permute(order)))
        .tensor()
        .permute(back);
  }
  TensorND put(const HostTensor& values, DType dtype, bool transposed) {
    return put(values, dtype, matrix_order(values.layout().rank(), transposed));
  }
  TensorND put(const HostTensor& values) { return held_.emplace_back(handle(), values).tensor(); }

  /// Runs `cuda.tiles` with TF32 allowed, and frees what `put` has copied.
  template <class Op>
  void expect(const Op& param, const InputsOf<Op>& in, const HostTensor& want, Loop loop) {
    const Handle allowing = Handle::cuda({.allow_tf32 = true});
    const auto op = allowing.create_operator(param).pinned("cuda.tiles");
    const DeviceTensor got(allowing, filled(want.shape(), kNaN, want.dtype()));
    const Buffer scratch(allowing,
                         op.get_workspace_in_bytes(input_layouts<Op>(in), {got.layout()}));
    expect_loop(loop, [&] {
      op.exec(in, {got.tensor()}, scratch.workspace());
      allowing.sync();
    });
    EXPECT_NO_THROW(expect_same("the result", got.read(), want));
    held_.clear();
  }

  static void expect_loop([[maybe_unused]] Loop loop, const std::function<void()>& work) {
#ifdef TENON_ON_EMULATOR
    if (emulator::gpu().capability < 80) loop = Loop::plain;
    const emulator::PtxCounts before = emulator::ptx_counts();
    work();
    const emulator::PtxCounts& after = emulator::ptx_counts();
    EXPECT_EQ(after.multiplications > before.multiplications, loop != Loop::plain);
    EXPECT_EQ(after.copies > before.copies, loop == Loop::copying);
    EXPECT_EQ(after.bank_conflicts, before.bank_conflicts);
#else
    work();
#endif
  }

  /// Calls `f(dtype, left is transposed, right is transposed)` for all twelve.
  template <class F>
  static void for_each_form(const F& f) {
    for (const DType dtype : kMultiplied) {
      for (int form = 0; form < 4; ++form) {
        SCOPED_TRACE(std::string(to_string(dtype)) + " in form " + std::to_string(form));
        f(dtype, form / 2 != 0, form % 2 != 0);
      }
    }
  }

  void check_products(int64_t batch, int64_t rows, int64_t columns, int64_t depth, Loop loop) {
    const MatrixMul param{MatrixMul::Activation::relu};
    const HostTensor a = draw({batch, rows, depth}), b = draw({batch, depth, columns});
    const HostTensor bias = draw({columns}), addend = draw({batch, rows, columns});
    const HostTensor want = run(Handle::naive(), param, {a, b, bias, addend}).dst;
    for_each_form([&](DType dtype, bool left, bool right) {
      const DType result = left ? DType::f32 : dtype;
      expect(param,
             {put(a, dtype, left), put(b, dtype, right), put(bias.cast(dtype)),
              put(addend, result, right)},
             want.cast(result), loop);
    });
  }

  /// Groups of about `rows` rows that start anywhere, after a margin and an empty group.
  HostTensor offsets_for(int64_t groups, int64_t rows) {
    std::vector<double> offsets = {3, 3};
    for (int64_t group = 1; group < groups; ++group)
      offsets.push_back(static_cast<double>(group * rows - random_.between(1, 20)));
    return {{groups + 1}, DType::i32, offsets};
  }

  void check_groups(int64_t groups, int64_t rows, int64_t depth, int64_t columns) {
    const HostTensor a = draw({(groups - 1) * rows, depth}), b = draw({groups, depth, columns});
    const HostTensor bias = draw({groups, columns}), offsets = offsets_for(groups, rows);
    const HostTensor want = run(Handle::naive(), GroupedMatrixMul{}, {a, b, offsets, bias}).dst;
    for_each_form([&](DType dtype, bool left, bool right) {
      expect(GroupedMatrixMul{},
             {put(a, dtype, left), put(b, dtype, right), put(offsets), put(bias)}, want.cast(dtype),
             left ? Loop::gathering : Loop::copying);
    });
  }

  void check_group_gradients(int64_t groups, int64_t rows, int64_t depth, int64_t columns) {
    using Op = GroupedMatrixMulBackwardWeight;
    const HostTensor a = draw({(groups - 1) * rows, depth});
    const HostTensor grad = draw({(groups - 1) * rows, columns});
    const HostTensor offsets = offsets_for(groups, rows);
    const HostTensor want = run(Handle::naive(), Op{}, {grad, a, offsets}).grad_b;
    for_each_form([&](DType dtype, bool left, bool right) {
      expect(Op{}, {put(grad, dtype, right), put(a, dtype, left), put(offsets)}, want.cast(dtype),
             left || right ? Loop::gathering : Loop::copying);
    });
  }

  template <class Op>
  void check_convolution(const Op& param, const Shape& left, const Shape& right, const Shape& of) {
    const HostTensor a = draw(left), b = draw(right);
    const auto outputs = run(Handle::naive(), param, {a, b}, {{.shape = of}});
    const HostTensor want = detail::copy_items(detail::output_fields<Op>(outputs)).at(0).at(0);
    for (const Dims& order : {Dims{0, 1, 2, 3}, Dims{0, 2, 3, 1}}) {
      for (const DType dtype : {DType::bf16, DType::f32}) {
        SCOPED_TRACE(std::string(Op::signature.name) + " in order " + to_string(order));
        expect(param, {put(a, dtype, order), put(b, dtype, order)}, want.cast(dtype),
               Loop::gathering);
      }
    }
  }

  /// With a stride, a dilation and padding, in two groups.
  void check_convolutions(int64_t samples, int64_t channels) {
    const Shape src = {samples, 2 * channels, 11, 13}, dst = {samples, 2 * channels, 6, 12};
    const Shape weight = {2 * channels, channels, 3, 2};
    const Dims stride = {2, 1}, padding = {1, 1}, dilation = {1, 3};
    check_convolution(Convolution{stride, padding, dilation, 2}, src, weight, dst);
    check_convolution(ConvolutionBackwardData{stride, padding, dilation, 2}, dst, weight, src);
    check_convolution(ConvolutionBackwardFilter{stride, padding, dilation, 2}, dst, src, weight);
  }

 private:
  Generator random_{20};
  std::list<DeviceTensor> held_;
};

// Tiles are large where there is one of 128 x 128 for each multiprocessor.

TEST_F(CudaTiles, SmallTilesOfAlignedMatrices) { check_products(1, 72, 88, 168, Loop::copying); }
TEST_F(CudaTiles, SmallTilesOfOddMatrices) { check_products(1, 67, 77, 71, Loop::gathering); }

TEST_F(CudaTiles, LargeTilesOfAlignedMatrices) {
  check_products((multiprocessors() + 3) / 4, 136, 152, 168, Loop::copying);
}
TEST_F(CudaTiles, LargeTilesOfOddMatrices) {
  check_products((multiprocessors() + 3) / 4, 131, 141, 37, Loop::gathering);
}

TEST_F(CudaTiles, SeveralBandsOfTiles) { check_products(2, 648, 8, 8, Loop::copying); }
TEST_F(CudaTiles, SeveralPartsOfTheDepth) { check_products(2, 8, 16, 1064, Loop::copying); }

TEST_F(CudaTiles, GroupedRows) {
  check_groups(3, 88, 40, 72);
  check_groups(multiprocessors(), 152, 24, 72);
}

TEST_F(CudaTiles, GroupedDepth) {
  check_group_gradients(3, 104, 72, 24);
  check_group_gradients(multiprocessors(), 56, 80, 72);
  check_group_gradients(2, 1104, 8, 16);  // In several parts.
}

TEST_F(CudaTiles, Convolutions) {
  check_convolutions(1, 7);
  check_convolutions((multiprocessors() + 3) / 4 * 2, 66);
}

TEST_F(CudaTiles, F32IsRoundedToTf32OnlyWhereThatIsAllowed) {
  int major = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  const double given = 1 + 0x3p-12, nearest = 1 + 0x1p-10;
  const HostTensor a = filled({8, 8}, given), b = filled({8, 8}, 0.125);
  const HostTensor offsets = i64({2}, {0, 8});
  expect(MatrixMul{}, {put(a), put(b)}, filled({8, 8}, major >= 8 ? nearest : given),
         Loop::copying);
  expect_loop(Loop::plain, [&] {
    EXPECT_EQ(run(handle(), GroupedMatrixMul{}, {a, filled({1, 8, 8}, 0.125), offsets}).dst, a);
  });
}

// Zeros stand in for what lies beyond an edge, and must never meet an infinity from the other side.
TEST_F(CudaTiles, AnInfinityStaysInItsGroup) {
  HostTensor a = filled({16, 8}, 1);
  for (int64_t i = 5 * 8; i < a.numel(); ++i) a.set(i, std::numeric_limits<double>::infinity());
  for (const DType dtype : kMultiplied) {
    expect(GroupedMatrixMulBackwardWeight{},
           {put(a.cast(dtype)), put(a.cast(dtype)), put(i64({2}, {0, 5}))},
           filled({1, 8, 8}, 5, dtype), Loop::copying);
  }
}

}  // namespace
}  // namespace tenon::test
