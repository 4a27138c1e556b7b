#include "drivers/spec.h"

namespace tenon::test::csr_nnz {
namespace {

Case<CsrNnz> matrix(std::optional<int> axis, int64_t rows, int64_t columns, int64_t stored) {
  const CsrNnz param{axis, columns};
  return {to_string(param) + " of " + std::to_string(rows) + " rows, " + std::to_string(stored) +
              " stored",
          param,
          {indptr(rows, 0, stored), indices({stored}, 0, std::max<int64_t>(columns - 1, 0))}};
}

std::vector<Case<CsrNnz>> cases() {
  return {
      matrix(std::nullopt, 40, 9, 300),
      matrix(1, 0, 3, 0),
      matrix(0, 4, 0, 0),
      matrix(0, 40, 9, 300),
      matrix(0, 40, 1, 70000),  // Every entry on one counter.
      matrix(0, 5, 1000, 32767),
      matrix(0, 5, 1000, 100001),
      matrix(0, 5, 17000, 280001),  // Two windows of the emulator's shared memory.
      matrix(0, 5, kPastGridLimit, 1000),
      matrix(1, kPastGridLimit, 5, 1000),
      {"a slice of a large matrix", {0, 50}, {indptr(9, 70001, 70500), indices({100000}, 0, 49)}},
      {"rows without indices", {.axis = 1}, {indptr(1000, 17, 1 << 30)}},
      {"streamed rows", {.axis = 1}, {indptr((1 << 20) + 3, 0, 1 << 30)}, {DType::i32}},
  };
}

Case<CsrNnz> generate(Generator& random) {
  const int64_t entries = random.between(0, 700);
  const int64_t first = random.between(0, entries);
  CsrNnz param{.columns = random.between(1, 40)};
  if (random.chance(0.8)) param.axis = static_cast<int>(random.between(-2, 1));
  return {"",
          param,
          {indptr(random.between(0, 90), first, random.between(first, entries)),
           indices({entries}, 0, param.columns.value_or(1) - 1)}};
}

std::vector<Answer<CsrNnz>> answers() {
  const HostTensor starts = i64({4}, {0, 3, 3, 4});
  const HostTensor columns = i64({4}, {2, 0, 2, 1});
  const HostTensor slice = i64({3}, {2, 3, 5});
  return {
      {"total", {.columns = 4}, {starts, columns}, {i64({1}, {4})}},
      {"rows", {1, 4}, {starts, columns}, {i64({3}, {3, 0, 1})}},
      {"columns", {0, 4}, {starts, columns}, {i64({4}, {1, 1, 2, 0})}},
      {"total of a slice", {}, {slice}, {i64({1}, {3})}},
      {"rows of a slice", {.axis = -1}, {slice}, {i64({2}, {1, 2})}},
      {"entries outside a slice are not read",
       {0, 2},
       {slice, i32({6}, {-1, 99, 1, 0, 1, 99})},
       {i64({2}, {1, 2})}},
  };
}

std::vector<Refusal<CsrNnz>> index_errors() {
  // Long enough for vectors, several threads and shared memory.
  HostTensor dips = iota({70000}, DType::i32);
  dips.set(40001, 39999);
  dips.set(69000, -1);
  HostTensor stray = zeros({70000}, DType::i32);
  stray.set(50001, 3);
  stray.set(69999, -1);
  HostTensor wraps = zeros({40}, DType::i64);
  wraps.set_bits(8, INT64_MAX);
  wraps.set_bits(9, INT64_MIN);
  const HostTensor all = i64({2}, {0, 70000});
  const HostTensor two = i64({2}, {0, 1});
  return {
      {{}, {i64({3}, {0, 3, 1})}, "indptr[2] = 1 is less than indptr[1] = 3"},
      {{.axis = 1}, {i64({3}, {0, 3, 1})}, "indptr[2] = 1 is less than indptr[1] = 3"},
      {{.axis = 1}, {i32({1}, {-1})}, "indptr[0] = -1 is negative"},
      {{.axis = 1}, {dips}, "indptr[40001] = 39999 is less than indptr[40000] = 40000"},
      {{.axis = 1}, {wraps}, "indptr[9] = -9223372036854775808 is negative"},
      {{}, {i64({2}, {0, 3}), two}, "indptr[1] = 3 points past the 2 entries of indices"},
      {{0, 1}, {i64({3}, {0, 9, 2}), two}, "indptr[1] = 9 points past the 2 entries of indices"},
      {{0, 1}, {i64({2}, {0, 2}), two}, "indices[1] = 1 is out of range for 1 columns"},
      {{0, 0}, {two, two}, "indices[0] = 0 is out of range for 0 columns"},
      {{0, 4}, {two, i64({1}, {-1})}, "indices[0] = -1 is out of range for 4 columns"},
      {{0, 4},
       {two, i64({1}, {4294967297})},
       "indices[0] = 4294967297 is out of range for 4 columns"},
      {{0, 3}, {all, stray}, "indices[50001] = 3 is out of range for 3 columns"},
      {{1, 3}, {all, stray}, "indices[50001] = 3 is out of range for 3 columns"},
  };
}

void agrees_with_the_dense_matrix(const Handle& handle, Generator& random) {
  const int64_t rows = random.between(1, 30);
  const int64_t width = random.between(1, 30);
  const HostTensor dense = sparse(0.3).make({rows, width}, DType::f32, random);
  std::vector<int64_t> starts = {0};
  std::vector<int32_t> columns;
  for (int64_t i = 0; i < dense.numel(); ++i) {
    if (dense.get(i) != 0) columns.push_back(static_cast<int32_t>(i % width));
    if ((i + 1) % width == 0) starts.push_back(std::ssize(columns));
  }
  for (const int axis : {0, 1}) {
    expect_same("dst",
                run(handle, CsrNnz{axis, width},
                    {i64({rows + 1}, starts), i32({std::ssize(columns)}, columns)})
                    .dst,
                run(handle, CountNonZero{.axes = {axis}}, {dense}).dst);
  }
}

const bool kRegistered = register_spec<CsrNnz>({
    .dtypes = {DType::i32, DType::i64},
    .cases = cases(),
    .generate = generate,
    .answers = answers(),
    .layout_errors =
        {{{}, {zeros({2})}, "indptr f32[2] must be i32 or i64"},
         {{}, {i64({1, 1}, {0})}, "indptr i64[1,1] must have rank 1"},
         {{}, {i64({0}, {})}, "indptr i64[0] needs one entry more than there are rows"},
         {{}, {i64({1}, {0}), zeros({2})}, "indices f32[2] must be i32 or i64"},
         {{}, {i64({1}, {0}), i64({}, {0})}, "indices i64[] must have rank 1"},
         {{.axis = 2}, {i64({1}, {0})}, "axis 2 is out of range for a matrix"},
         {{.columns = -1}, {i64({1}, {0})}, "columns = -1 is negative"},
         {{0, 3}, {i64({1}, {0})}, "axis 0 counts by column, which needs the tensor indices"},
         {{.axis = 0},
          {i64({1}, {0}), i64({0}, {})},
          "axis 0 counts by column, which needs the parameter columns"}},
    .index_errors = index_errors(),
    .laws = {{"it agrees with CountNonZero of the dense matrix", agrees_with_the_dense_matrix}},
});

}  // namespace
}  // namespace tenon::test::csr_nnz
