#include <cmath>

#include "support/backends.h"
#include "support/literals.h"

// Inputs on which the plain formula goes wrong in floating point, though the result is ordinary.

namespace tenon::test {
namespace {

class Numerics : public OnEachBackend {
 protected:
  /// Calls `check(outputs)` for each instruction set.
  template <class Op, class Check>
  void run(const Op& param, const InputsOf<Op, HostTensor>& inputs, const Check& check) const {
    for (const Handle& each : detail::on_each_isa(handle()))
      check(Checker<Op>(each).set_param(param).run(inputs));
  }
};

HostTensor filled(const Shape& shape, DType dtype, double value) {
  HostTensor tensor(shape, dtype);
  for (int64_t i = 0; i < tensor.numel(); ++i) tensor.set(i, value);
  return tensor;
}

/// `period` times `size`, then as many times its negation, and so on.
HostTensor alternating(const Shape& shape, DType dtype, double size, int64_t period = 1) {
  HostTensor tensor(shape, dtype);
  for (int64_t i = 0; i < tensor.numel(); ++i) tensor.set(i, i / period % 2 == 0 ? size : -size);
  return tensor;
}

void expect_near(const HostTensor& got, const HostTensor& want, double error) {
  ASSERT_EQ(got.numel(), want.numel());
  for (int64_t i = 0; i < got.numel(); ++i)
    ASSERT_NEAR(got.get(i), want.get(i), error) << "at " << i;
}

TEST_P(Numerics, ARunningSumDoesNotDrift) {
  // The reference and the emulator take seconds for each million elements.
  const int64_t rows = GetParam() == Backend::x86 ? 1000000 : 40000;
  for (const Shape& shape : {Shape{rows, 16}, Shape{rows, 1}, Shape{rows / 10, 3}}) {
    run(Cumsum{.axis = 0}, {filled(shape, DType::f32, 0.3)}, [&](const auto& out) {
      const double total = 0.3 * static_cast<double>(shape[0]);
      EXPECT_NEAR(out.dst.get(out.dst.numel() - 1), total, 1e-6 * total) << to_string(shape);
    });
  }
}

TEST_P(Numerics, ARunningSumDoesNotStall) {
  // Beside 2^24, a 1 is lost. On x86 the ones are enough to get there by themselves.
  const bool is_long = GetParam() == Backend::x86;
  for (const Shape& shape : {Shape{is_long ? 20000000 : 4096, 2}, Shape{1024, 4096}}) {
    if (GetParam() == Backend::naive && shape[1] > 2) continue;
    HostTensor src = filled(shape, DType::f32, 1);
    const double first = shape[0] < 1 << 24 ? 0x1p24 : 1;
    src.set(shape[1] - 1, first);
    run(Cumsum{.axis = 0}, {src}, [&](const auto& out) {
      const double total = first + static_cast<double>(shape[0] - 1);
      EXPECT_NEAR(out.dst.get(out.dst.numel() - 1), total, 2e-6 * total) << to_string(shape);
    });
  }
}

TEST_P(Numerics, NormsSurviveSquaresThatOverflow) {
  for (const auto& [its_dtype, size] : {std::pair{DType::f32, 3e19},
                                        {DType::bf16, 3e19},
                                        {DType::f32, 1e30},
                                        {DType::f64, 1e200}}) {
    const DType dtype = its_dtype;
    const double error = dtype == DType::bf16 ? 1e-2 : 1e-5;
    for (const int64_t width : {2, 30, 1000}) {
      SCOPED_TRACE(to_string(dtype) + ", width " + std::to_string(width));
      const Shape shape{4, 2, width};
      const HostTensor src = alternating(shape, dtype, size);
      const auto is_standard = [&](const auto& out) {
        expect_near(out.dst, alternating(shape, dtype, 1), error);
      };
      run(LayerNorm{}, {src}, is_standard);
      run(RmsNorm{}, {src}, is_standard);
      run(BatchNorm{}, {src}, is_standard);
      run(GroupNorm{.groups = 2}, {src}, is_standard);
      run(BatchNorm{}, {alternating({width, 4}, dtype, size, 4)}, [&](const auto& out) {
        expect_near(out.dst, alternating({width, 4}, dtype, 1, 4), error);
      });
    }
  }
}

TEST_P(Numerics, GradientsOfNormsSurviveALargeSpread) {
  // A gradient that lies along the normalised input has no effect on it.
  const Shape shape{1, 1, 64};
  const HostTensor src = alternating(shape, DType::f32, 3e19);
  const HostTensor grad = alternating(shape, DType::f32, 1);
  const auto is_zero = [&](const auto& out) {
    expect_near(out.grad_src, zeros(shape), 1e-5 / 3e19);
  };
  run(BatchNormBackward{}, {grad, src, zeros({1}), f32({1}, {1 / 3e19})}, is_zero);
  run(LayerNormBackward{}, {grad, src, zeros({1, 1, 1}), f32({1, 1, 1}, {1 / 3e19})}, is_zero);
}

TEST_P(Numerics, AttentionGradientsSurviveALargeFiniteMask) {
  const std::pair<DType, double> masks[] = {{DType::f32, -1e9},
                                            {DType::f32, std::numeric_limits<float>::lowest()},
                                            {DType::f64, std::numeric_limits<double>::lowest()}};
  for (const auto& [dtype, hidden] : masks) {
    // It is causal with key 0 hidden too, so query 0 attends to all four keys evenly.
    const HostTensor mask({4, 4}, dtype,
                          {hidden, hidden, hidden, hidden, hidden, 0, hidden, hidden, hidden, 0, 0,
                           hidden, hidden, 0, 0, 0});
    const HostTensor zero = zeros({1, 1, 4, 1}, dtype);
    const HostTensor v = iota({1, 1, 4, 1}, dtype);
    const HostTensor ones = filled({1, 1, 4, 1}, dtype, 1);
    run(Attention{}, {zero, zero, v, mask}, [&](const auto& forward) {
      run(AttentionBackward{}, {ones, zero, zero, v, forward.dst, forward.lse, mask},
          [](const auto& out) {
            expect_near(out.grad_v, f32({4}, {1. / 4, 25. / 12, 13. / 12, 7. / 12}), 1e-6);
          });
    });
  }
}

TEST_P(Numerics, ATinyGateIsNotFlushedBeforeItIsUsed) {
  const double x = -88;
  const double silu = x * std::exp(x);
  const HostTensor src = filled({64}, DType::bf16, x);
  const HostTensor ones = filled({64}, DType::bf16, 1);
  const auto is = [](double want) {
    return [want](const auto& out) {
      expect_near(out.dst, filled({64}, DType::f64, want), std::abs(want) / 100);
    };
  };
  run(Elemwise{Elemwise::Mode::silu}, {src}, is(silu));
  run(Elemwise{Elemwise::Mode::swiglu}, {src, ones}, is(silu));
  run(Elemwise{Elemwise::Mode::silu_backward}, {ones, src}, is(silu + std::exp(x)));
}

INSTANTIATE_TEST_SUITE_P(, Numerics, all_backends(), testing::PrintToStringParamName());

}  // namespace
}  // namespace tenon::test
