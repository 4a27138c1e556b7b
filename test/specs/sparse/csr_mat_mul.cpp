#include "drivers/spec.h"

namespace tenon::test::csr_mat_mul {
namespace {

struct Sizes {
  int64_t rows, columns, entries, width;
  int64_t margin = 0;  ///< Entries at each end that are not stored.
};

/// Sums are exact, so only a mean has a tolerance.
Case<CsrMatMul> multiply(Reduction reduction, bool transpose, const Sizes& sizes,
                         bool has_values = true, const std::vector<DType>& dtypes = {}) {
  const auto [rows, columns, entries, width, margin] = sizes;
  const CsrMatMul param{reduction, transpose, columns};
  Case<CsrMatMul> given{to_string(param) + " of " + to_string(Shape{rows, entries, width}),
                        param,
                        {indptr(rows, margin, entries - margin),
                         indices({entries}, 0, std::max<int64_t>(columns - 1, 0)),
                         {},
                         exact_terms({transpose ? rows : columns, width})},
                        dtypes};
  if (has_values) given.inputs.values = exact_terms({entries});
  if (reduction == Reduction::mean) given.tolerance = Tolerance{.terms = entries + 1};
  return given;
}

/// The width is that of a head.
Case<CsrMatMul> with_heads(bool transpose, const Sizes& sizes, int64_t heads,
                           const std::vector<DType>& dtypes = {}) {
  Case<CsrMatMul> given = multiply(Reduction::add, transpose, sizes, true, dtypes);
  given.name += " in " + std::to_string(heads) + " heads";
  given.inputs.dense = exact_terms({transpose ? sizes.rows : sizes.columns, heads, sizes.width});
  if (heads != 5) given.inputs.values = exact_terms({sizes.entries, heads});
  return given;
}

std::vector<Case<CsrMatMul>> cases() {
  std::vector<Case<CsrMatMul>> all;
  const std::vector<DType> both = {DType::bf16, DType::f32};
  for (const bool transpose : {false, true}) {
    for (const Sizes& sizes : {Sizes{0, 3, 0, 2},
                               {3, 0, 0, 2},
                               {3, 4, 9, 0},
                               {9, 7, 80, 1},
                               {9, 7, 80, 8},
                               {5, 7, 50, 247}}) {
      all.push_back(multiply(Reduction::add, transpose, sizes));
    }
    for (const int64_t heads : {0, 1, 3, 5})
      all.push_back(with_heads(transpose, {9, 7, 40, 8, 2}, heads));
    all.push_back(with_heads(transpose, {5, 7, 30, 37}, 2));
    all.push_back(with_heads(transpose, {2, 2, 3000, 3, 100}, 2, both));
    all.push_back(multiply(Reduction::mean, transpose, {20, 7, 90, 24, 3}, false));
    all.push_back(
        multiply(Reduction::add, transpose, {2, 2, 5000, 16, 1100}, true, both));  // Long rows.
    all.push_back(multiply(Reduction::mean, transpose, {3, 2, 4000, 3}, true, both));
    all.push_back(multiply(Reduction::add, transpose, {900, 700, 33001, 1}, false, {DType::f32}));
  }
  all.push_back(multiply(Reduction::add, false, {kPastGridLimit, 3, 500, 1}, true, {DType::f32}));
  return all;
}

Case<CsrMatMul> generate(Generator& random) {
  const int64_t entries = random.between(0, 200);
  const Sizes sizes{random.between(1, 20), random.between(1, 20), entries, random.between(1, 40),
                    random.between(0, entries / 4)};
  if (random.chance(0.2)) return with_heads(random.chance(0.5), sizes, random.between(1, 3));
  const Reduction reduction = random.chance(0.5) ? Reduction::add : Reduction::mean;
  Case<CsrMatMul> given = multiply(reduction, random.chance(0.5), sizes, random.chance(0.5));
  if (reduction == Reduction::mean && given.param.transpose) {
    // Rows of 2^n entries keep even the terms of a mean exact.
    HostTensor starts = zeros({sizes.rows + 1}, DType::i32);
    for (int64_t row = 0, end = 0; row < sizes.rows; ++row) {
      const int64_t length = (int64_t{1} << random.between(0, 6)) / 2;
      if (end + length <= entries) end += length;
      starts.set_bits(row + 1, end);
    }
    given.inputs.indptr = starts;
    given.tolerance.reset();
  }
  return given;
}

void transpose_is_gradient(const Handle& handle, Generator& random) {
  const HostTensor starts = indptr(5, 0, 12)(DType::i64, random);
  const HostTensor columns = indices({12}, 0, 3)(DType::i64, random);
  const HostTensor values = uniform(-1, 1).make({12}, DType::f64, random);
  for (const Reduction reduction : {Reduction::add, Reduction::mean}) {
    const auto times = [&](bool transpose, const HostTensor& dense) {
      // The columns come from the hint.
      const LayoutHint hint{.shape = Shape{transpose ? 4 : 5, 3}};
      return run(handle, CsrMatMul{reduction, transpose}, {starts, columns, values, dense}, {hint})
          .dst;
    };
    check_gradient(
        uniform(-1, 1).make({4, 3}, DType::f64, random),
        [&](const HostTensor& x) { return times(false, x); },
        [&](const HostTensor& grad) { return times(true, grad); }, random);
  }
}

const HostTensor kStarts = i64({4}, {0, 2, 2, 3});
const HostTensor kColumns = i32({3}, {1, 0, 1});
const HostTensor kValues = f32({3}, {2, 3, -1});
const HostTensor kDense = f32({2, 2}, {1, 2, 10, 20});

const bool kRegistered = register_spec<CsrMatMul>({
    .dtypes = kFloats,
    .cases = cases(),
    .generate = generate,
    .answers = {{"weighted",
                 {},
                 {kStarts, kColumns, kValues, kDense},
                 {f32({3, 2}, {23, 46, 0, 0, -10, -20})}},
                {"a value for each head",
                 {},
                 {kStarts, kColumns, f32({3, 2}, {2, 0, 3, 1, -1, 5}),
                  f32({2, 2, 1}, {1, 2, 10, 20})},
                 {f32({3, 2, 1}, {23, 2, 0, 0, -10, 100})}},
                {"a bag's mean",
                 {Reduction::mean},
                 {kStarts, kColumns, {}, kDense},
                 {f32({3, 2}, {5.5, 11, 0, 0, 10, 20})}},
                {"very many of nothing",
                 {.transpose = true, .columns = int64_t{1} << 40},
                 {kStarts, kColumns, {}, zeros({3, 0})},
                 {zeros({int64_t{1} << 40, 0})}},
                {"transposed",
                 {Reduction::mean, true, 3},
                 {kStarts, kColumns, kValues, f32({3, 1}, {2, kNaN, 5})},
                 {f32({3, 1}, {3, -3, 0})}}},
    .layout_errors =
        {{{Reduction::max}, {kStarts, kColumns, {}, kDense}, "reduction = max must be add or mean"},
         {{}, {kStarts, kColumns, {}, zeros({2})}, "dense f32[2] must have rank 2 or 3"},
         {{},
          {kStarts, kColumns, zeros({3, 1}), zeros({2, 2, 2})},
          "values f32[3,1] must be f32[3,2]"},
         {{},
          {kStarts, kColumns, {}, zeros({2, 2}, DType::i32)},
          "dense i32[2,2] must be f16, bf16, f32 or f64"},
         {{},
          {kStarts, kColumns, zeros({3}, DType::f16), kDense},
          "values f16[3] must have the dtype of dense f32[2,2]"},
         {{.columns = 3},
          {kStarts, kColumns, {}, kDense},
          "dense f32[2,2] must have columns = 3 rows"},
         {{.transpose = true, .columns = 2},
          {kStarts, kColumns, {}, kDense},
          "dense f32[2,2] must have the 3 rows of indptr i64[4], for transpose"},
         {{.transpose = true},
          {kStarts, kColumns, {}, zeros({3, 1})},
          "transpose needs the parameter columns"}},
    .index_errors = {{{},
                      {kStarts, i64({3}, {1, 2, 0}), {}, kDense},
                      "indices[1] = 2 is out of range for 2 columns"},
                     {{},
                      {i64({3}, {0, 3, 1}), kColumns, kValues, kDense},
                      "indptr[2] = 1 is less than indptr[1] = 3"},
                     {{},
                      {i64({2}, {-1, 1}), kColumns, {}, zeros({2, 0})},
                      "indptr[0] = -1 is negative"},
                     {{.transpose = true, .columns = 1},
                      {kStarts, kColumns, {}, iota({3, 2})},
                      "indices[0] = 1 is out of range for 1 columns"}},
    .gradients = {{"the transpose is the gradient", transpose_is_gradient}},
});

}  // namespace
}  // namespace tenon::test::csr_mat_mul
