#include "specs/terms.h"

namespace tenon::test::csr_sampled_mat_mul {
namespace {

/// `row` is [dim] or [heads, dim].
Case<CsrSampledMatMul> sampled(int64_t rows, int64_t entries, const Shape& row, int64_t margin = 0,
                               const DTypes& dtypes = {}) {
  return {to_string(Dims{rows, entries}) + " of " + to_string(row),
          {},
          {indptr(rows, margin, entries - margin), indices({entries}, 0, 6),
           terms(Shape{rows}.append(row.from(0))), terms(Shape{7}.append(row.from(0)))},
          dtypes};
}

Case<CsrSampledMatMul> generate(Generator& random) {
  const int64_t entries = random.between(0, 40);
  return sampled(random.between(1, 9), entries, random_shape(random, 1, 2),
                 random.between(0, entries / 4));
}

void is_gradient_of_values(const Handle& handle, Generator& random) {
  const HostTensor starts = indptr(3, 0, 6)(DType::i64, random);
  const HostTensor columns = indices({6}, 0, 3)(DType::i64, random);
  const HostTensor dense = sample({4, 2, 3}, random);
  HostTensor values = sample({6, 2}, random);
  check_gradient_by(
      values,
      [&] {
        return run(handle, CsrMatMul{}, {starts, columns, values, dense}).dst;
      },
      [&](const HostTensor& grad) {
        return run(handle, CsrSampledMatMul{}, {starts, columns, grad, dense}).values;
      },
      random);
}

const HostTensor kStarts = i64({3}, {0, 2, 3});
const HostTensor kColumns = i32({4}, {1, 0, 1, -9});
const HostTensor kPairs = f32({2, 2}, {1, 2, 10, 20});

const bool kRegistered = register_spec<CsrSampledMatMul>({
    .dtypes = kFloats,
    .tolerance = relative(0.5),
    .cases = {sampled(0, 3, {2}), sampled(2, 3, {0}), sampled(2, 3, {0, 2}),
              sampled(5, 23, {3, 8}, 2), sampled(3, 9, {531}),
              sampled(2, 20001, {1}, 0, {DType::f32})},
    .generate = generate,
    .answers = {{"an entry in no row",
                 {},
                 {kStarts, kColumns, kPairs, kPairs},
                 {f32({4}, {50, 5, 500, 0})}}},
    .layout_errors =
        {{{}, {kStarts, kColumns, zeros({3, 2}), kPairs}, "a f32[3,2] must be f32[2,2]"},
         {{}, {kStarts, kColumns, kPairs, zeros({5, 3})}, "b f32[5,3] must be f32[5,2]"}},
    .index_errors = {{{},
                      {i64({3}, {0, 2, 4}), kColumns, kPairs, kPairs},
                      "indices[3] = -9 is out of range for 2 columns"},
                     {{},
                      {i64({3}, {0, 2, 5}), kColumns, kPairs, kPairs},
                      "indptr[2] = 5 points past the 4 entries of indices"}},
    .gradients = {{"it is the gradient of CsrMatMul's values", is_gradient_of_values}},
});

}  // namespace
}  // namespace tenon::test::csr_sampled_mat_mul
