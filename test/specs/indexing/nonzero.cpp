#include "drivers/spec.h"

namespace tenon::test::nonzero {
namespace {

constexpr auto kByElement = CoordinateOrder::by_element;

std::vector<Case<NonZero>> cases() {
  const std::vector<DType> bytes = {DType::u8};
  std::vector<Case<NonZero>> all = {
      {"scalar", {}, {data({}, sparse(0.5))}},
      {"empty, with padding", {.capacity = 3}, {data({4, 0})}},
      {"all zero", {}, {data({3, 70}, sparse(0))}},
      {"none zero", {}, {data({3, 70}, sparse(1))}},
      {"any bits", {.index_dtype = DType::i32}, {data({5, 67})}},
      {"rank 8", {.order = kByElement}, {data({2, 3, 1, 2, 5, 2, 1, 7}, sparse(0.5))}},
      {"no capacity", {.capacity = 0}, {data({100}, sparse(0.5))}},
      {"capacity ends inside a later block",
       {.capacity = 9001},
       {data({9, 3001}, sparse(0.5))},
       kEachSize},
      {"sparse blocks",
       {.capacity = 500, .fill_value = 7},
       {data({70000}, sparse(0.003))},
       kEachSize},
      {"blocks on both sides of dense",
       {.capacity = 2000},
       {data({90000}, sparse(1.0 / 64))},
       bytes},
      {"largest small axis", {}, {data({3, 1 << 14}, sparse(0.9))}, bytes},
      {"smallest large axis", {}, {data({3, (1 << 14) + 1}, sparse(0.9))}, bytes},
      {"large axis between small ones",
       {.order = kByElement},
       {data({2, 16400, 3}, sparse(0.3))},
       bytes},
      {"several tiles a segment", {.capacity = 30000}, {data({1100, 1001}, sparse(0.02))}, bytes},
      {"streamed rows", {.capacity = 360001}, {data({7, 211, 251}, sparse(0.95))}, bytes},
      {"streamed elements",
       {.order = kByElement, .capacity = 480001},
       {data({2, 3, 5, 7, 2, 3, 11, 11}, sparse(0.95))},
       bytes},
  };
  for (const int64_t size : {63, 64, 65, 8191, 8192, 8193, 16369, 16384, 16385}) {
    all.push_back({"size " + std::to_string(size), {}, {data({size}, sparse(0.7))}, kEachSize});
  }
  for (int axis = 0; axis < 3; ++axis) {
    const Shape shape = Shape{1, 1, 1}.with(axis, kPastGridLimit);
    all.push_back({"grid limit " + to_string(shape), {}, {data(shape, sparse(0.1))}, {DType::f32}});
  }
  return all;
}

Case<NonZero> generate(Generator& random) {
  NonZero param{.index_dtype = random.chance(0.5) ? DType::i32 : DType::i64,
                .order = random.chance(0.5) ? kByElement : CoordinateOrder::by_dimension,
                .fill_value = random.between(-3, 3)};
  if (random.chance(0.5)) param.capacity = random.between(0, 200);
  return {"", param, {data(random_shape(random, 0, 6), sparse(random.unit()))}};
}

std::vector<Answer<NonZero>> answers() {
  const auto count = [](int64_t n) { return i64({}, {n}); };
  const HostTensor specials = f32({6}, {0, -0.0, kNaN, 1e-7, -0.0, -kInf});
  const HostTensor three = f32({4}, {1, 0, 1, 1});
  const HostTensor matrix = f32({2, 3}, {0, 1, 0, 2, 0, 3});
  std::vector<Answer<NonZero>> all = {
      {"scalar 7", {}, {f32({}, {7})}, {i64({0, 1}, {}), count(1)}},
      {"scalar 0", {}, {f32({}, {0})}, {i64({0, 0}, {}), count(0)}},
      {"empty", {}, {zeros({2, 0, 3})}, {i64({3, 0}, {}), count(0)}},
      {"denormals",
       {},
       {HostTensor::of<uint32_t>({4}, {0, 1, 0x80000001, 0x007fffff}, DType::f32)},
       {i64({1, 3}, {1, 2, 3}), count(3)}},
      {"boolean bytes",
       {},
       {HostTensor::of<uint8_t>({5}, {0, 2, 255, 0, 128}, DType::boolean)},
       {i64({1, 3}, {1, 2, 4}), count(3)}},
      {"the lowest integer", {}, {i32({2}, {0, INT32_MIN})}, {i64({1, 1}, {1}), count(1)}},
      {"by dimension", {}, {matrix}, {i64({2, 3}, {0, 1, 1, 1, 0, 2}), count(3)}},
      {"by element",
       {.index_dtype = DType::i32, .order = kByElement},
       {matrix},
       {i32({3, 2}, {0, 1, 1, 0, 1, 2}), count(3)}},
      {"too little capacity", {.capacity = 2}, {three}, {i64({1, 2}, {0, 2}), count(3)}},
      {"spare capacity", {.capacity = 5}, {three}, {i64({1, 5}, {0, 2, 3, -1, -1}), count(3)}},
  };
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    all.push_back({"what is zero in " + to_string(dtype),
                   {},
                   {specials.cast(dtype)},
                   {i64({1, 3}, {2, 3, 5}), count(3)}});
  }
  return all;
}

void gathering_gives_the_nonzero_values(const Handle& handle, Generator& random) {
  const HostTensor x = sparse(0.4).make(random_shape(random, 0, 5), DType::f32, random);
  std::vector<uint32_t> values;
  for (int64_t i = 0; i < x.numel(); ++i) {
    if (x.get(i) != 0) values.push_back(static_cast<uint32_t>(x.bits(i)));
  }
  const HostTensor index = run(handle, NonZero{.order = kByElement}, {x}).index;
  expect_same("dst", run(handle, GatherND{}, {x, index}).dst,
              HostTensor::of({std::ssize(values)}, values, DType::f32));
}

void padding_gathers_as_zeros(const Handle& handle, Generator& random) {
  const HostTensor x = uniform_int(0, 2).make(random_shape(random, 1, 4), DType::i32, random);
  HostTensor want({x.numel()}, DType::i32);
  for (int64_t i = 0, found = 0; i < x.numel(); ++i) {
    if (x.get(i) != 0) want.set(found++, x.get(i));
  }
  const HostTensor index =
      run(handle, NonZero{.order = kByElement, .capacity = x.numel()}, {x}).index;
  expect_same("dst", run(handle, GatherND{.bounds = Bounds::skip}, {x, index}).dst, want);
}

const bool kRegistered = register_spec<NonZero>({
    .cases = cases(),
    .generate = generate,
    .answers = answers(),
    .layout_errors = {{{.index_dtype = DType::i16},
                       {zeros({2})},
                       "index_dtype = i16 must be i32 or i64"},
                      {{.capacity = -1}, {zeros({2})}, "capacity = -1 is negative"},
                      {{.capacity = INT64_MAX},
                       {zeros({2})},
                       "the size in bytes of i64[1,9223372036854775807] overflows 64 bits"},
                      {{.index_dtype = DType::i32},
                       {zeros({0, 2147483648})},
                       "extent 2147483648 of src f32[0,2147483648] does not fit index_dtype i32"},
                      {{.index_dtype = DType::i32, .fill_value = 2147483648},
                       {zeros({2})},
                       "fill_value = 2147483648 does not fit index_dtype i32"}},
    .laws = {{"gathering gives the non-zero values in order", gathering_gives_the_nonzero_values},
             {"padding gathers as zeros", padding_gathers_as_zeros}},
});

}  // namespace
}  // namespace tenon::test::nonzero
