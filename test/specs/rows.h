#pragma once

#include "drivers/floats.h"

namespace tenon::test {

struct Rows {
  Shape shape;
  DTypes dtypes{};
};

/// Matrices whose rows take part of a vector or of a warp, a warp, a block, all of shared memory,
/// and more; in widths that wide accesses do and do not divide.
inline std::vector<Rows> rows_of_each_size() {
  const DTypes two = {DType::bf16, DType::f32};
  std::vector<Rows> all = {{{0, 5}},  {{3, 0}},  {{5, 1}},  {{37, 3}},
                           {{9, 16}}, {{5, 37}}, {{3, 264}}};
  for (const int64_t width : {2, 4, 7, 8, 15, 17, 32, 33, 40, 64, 100, 128, 256, 511}) {
    all.push_back(
        {{3 + 600 / width, width}, {width % 3 == 1 ? DType::f16 : DType::bf16, DType::f32}});
  }
  all.insert(all.end(), {{{5, 768}, two},
                         {{3, 1025}, {DType::f16, DType::f32, DType::f64}},
                         {{3, 2048}, two},
                         {{2, 5000}, two},
                         {{2, 8200}, {DType::f32}},
                         {{2, 20001}, {DType::f32}},
                         {{1, 40000}, {DType::bf16}},
                         {{1100, 63}, {DType::f32}}});
  return all;
}

}  // namespace tenon::test
