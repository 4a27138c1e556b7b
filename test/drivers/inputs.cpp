#include <algorithm>

#include "drivers/spec.h"

namespace tenon::test {

Input data(const Shape& shape, const Rng& rng) {
  return Input([=](DType dtype, Generator& random) { return rng.make(shape, dtype, random); });
}

Input indices(const Shape& shape, int64_t lowest, int64_t highest) {
  return Input([=](DType /*of the data*/, Generator& random) {
    const DType dtype = random.chance(0.5) ? DType::i32 : DType::i64;
    return uniform_int(lowest, highest).make(shape, dtype, random);
  });
}

Input exact_terms(const Shape& shape, Reduction reduction) {
  return Input([=](DType dtype, Generator& random) {
    if (dtype == DType::boolean) return sparse(0.5).make(shape, dtype, random);
    HostTensor terms(shape, dtype);
    const double rarely = std::min(0.3, 8.0 / static_cast<double>(terms.numel() + 1));
    for (int64_t i = 0; i < terms.numel(); ++i) {
      if (!is_float(dtype)) {
        terms.set_bits(i, random.bits() | (reduction == Reduction::mul ? 1 : 0));
        continue;
      }
      const int64_t size = reduction != Reduction::mul ? random.between(0, 4)
                           : random.chance(rarely)     ? 2
                                                       : 1;
      terms.set(i, static_cast<double>(size) * (random.chance(0.5) ? 1 : -1));
    }
    return terms;
  });
}

Input tied(const Shape& shape, int64_t distinct) {
  return Input([=](DType dtype, Generator& random) {
    const uint64_t sign = uint64_t{1} << (8 * size_of(dtype) - 1);
    const HostTensor infinite({2}, dtype, {kInf, -kInf});
    std::vector<uint64_t> pool;
    for (const uint64_t bits : {uint64_t{0}, sign, sign - 1, ~uint64_t{0}, uint64_t{1},
                                infinite.bits(0), infinite.bits(1)}) {
      if (random.chance(0.6)) pool.push_back(bits);
    }
    for (int64_t i = 0; i < distinct; ++i) pool.push_back(random.bits());
    HostTensor values(shape, dtype);
    for (int64_t i = 0; i < values.numel(); ++i)
      values.set_bits(i, pool[random.bits() % pool.size()]);
    return values;
  });
}

Input indptr(int64_t rows, int64_t first, int64_t last) {
  return Input([=](DType dtype, Generator& random) {
    std::vector<double> starts = {static_cast<double>(first)};
    for (int64_t row = 1; row <= rows; ++row) {
      starts.push_back(static_cast<double>(row == rows ? last : random.between(first, last)));
    }
    std::sort(starts.begin(), starts.end());
    if (!is_index(dtype)) dtype = random.chance(0.5) ? DType::i32 : DType::i64;
    return HostTensor({rows + 1}, dtype, starts);
  });
}

double dot(const HostTensor& a, const HostTensor& b) {
  expect_that(a.numel() == b.numel(), "the factors have one size");
  double sum = 0;
  for (int64_t i = 0; i < a.numel(); ++i) sum += a.get(i) * b.get(i);
  return sum;
}

void expect_that(bool holds, const std::string& what) {
  if (!holds) throw CheckFailure("it is not so that " + what);
}

int random_axis(Generator& random, const Shape& shape) {
  return static_cast<int>(random.between(-shape.size(), shape.size() - 1));
}

Shape random_shape(Generator& random, int min_rank, int max_rank) {
  const auto rank = static_cast<int>(random.between(min_rank, max_rank));
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    shape.push_back(random.chance(0.02) ? 0 : random.between(1, rank > 4 ? 3 : 6));
  }
  if (rank > 0 && random.chance(0.6)) {
    shape[static_cast<int>(random.between(0, rank - 1))] = random.between(7, 80);
  }
  return shape;
}

}  // namespace tenon::test
