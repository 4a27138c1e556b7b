#include "drivers/spec.h"

namespace tenon::test {

Input data(const Shape& shape, const Rng& rng) {
  return Input([=](DType dtype, Random& random) { return rng.make(shape, dtype, random); });
}

Input indices(const Shape& shape, int64_t lowest, int64_t highest) {
  return Input([=](DType /*of the data*/, Random& random) {
    const DType dtype = random.chance(0.5) ? DType::i32 : DType::i64;
    return uniform_int(lowest, highest).make(shape, dtype, random);
  });
}

Shape random_shape(Random& random, int min_rank, int max_rank) {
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
