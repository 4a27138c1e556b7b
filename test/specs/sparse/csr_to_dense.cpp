#include "drivers/spec.h"

namespace tenon::test::csr_to_dense {
namespace {

Case<CsrToDense> expand(int64_t rows, int64_t columns, int64_t entries, int64_t first, int64_t last,
                        const std::vector<DType>& dtypes = {}) {
  return {to_string(Shape{rows, columns}) + " of " + to_string(Shape{entries, first, last}),
          {columns},
          {indptr(rows, first, last), indices({entries}, 0, std::max<int64_t>(columns - 1, 0)),
           exact_terms({entries})},
          dtypes};
}

Case<CsrToDense> generate(Generator& random) {
  const int64_t entries = random.between(0, 300);
  const int64_t first = random.between(0, entries);
  return expand(random.between(0, 20), random.between(1, 40), entries, first,
                random.between(first, entries));
}

const HostTensor kStarts = i64({4}, {0, 3, 3, 4});
const HostTensor kValues = f32({4}, {1, 2, 4, 8});

const bool kRegistered = register_spec<CsrToDense>({
    .cases = {expand(4, 0, 3, 1, 1), expand(0, 3, 0, 0, 0), expand(9, 30, 300, 0, 300),
              expand(3, 2, 25001, 7, 25000, {DType::bf16, DType::f32}),
              expand(kPastGridLimit, 1, 900, 0, 900, {DType::u8})},
    .generate = generate,
    .answers = {{"duplicates add",
                 {3},
                 {kStarts, i32({4}, {2, 0, 2, 1}), kValues},
                 {f32({3, 3}, {2, 0, 5, 0, 0, 0, 0, 8, 0})}},
                {"a row slice",
                 {2},
                 {i64({2}, {1, 3}), i64({4}, {-9, 0, 1, 9}), kValues},
                 {f32({1, 2}, {2, 4})}}},
    .layout_errors = {{{3},
                       {kStarts, i64({3}, {0, 0, 0}), kValues},
                       "values f32[4] must have the shape of indices i64[3]"},
                      {{-1}, {kStarts, kStarts, kValues}, "columns = -1 is negative"}},
    .index_errors =
        {{{3},
          {kStarts, i64({4}, {2, 0, -1, 3}), kValues},
          "indices[2] = -1 is out of range for 3 columns"},
         {{0}, {kStarts, kStarts, kValues}, "indices[0] = 0 is out of range for 0 columns"},
         {{5}, {i64({3}, {0, 3, 1}), kStarts, kValues}, "indptr[2] = 1 is less than indptr[1] = 3"},
         {{5},
          {i64({2}, {0, 5}), kStarts, kValues},
          "indptr[1] = 5 points past the 4 entries of indices"}},
});

}  // namespace
}  // namespace tenon::test::csr_to_dense
