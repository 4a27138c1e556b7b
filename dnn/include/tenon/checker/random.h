#pragma once

#include <cstdint>
#include <functional>

#include "tenon/checker/host_tensor.h"

namespace tenon {

/// A small seeded generator. Unlike the standard distributions, it gives the same values with
/// every standard library, so a seed reproduces a failure anywhere.
class TENON_API Generator {
 public:
  explicit Generator(uint64_t seed) : state_(seed) {}

  uint64_t bits();
  /// In lowest..highest, both included.
  int64_t between(int64_t lowest, int64_t highest);
  /// In [0, 1).
  double unit();
  bool chance(double probability) { return unit() < probability; }

 private:
  uint64_t state_;
};

/// A way to fill a tensor.
struct Rng {
  std::function<void(HostTensor&, Generator&)> fill;
  DType dtype = DType::f32;  ///< Of the tensor, where nothing else sets it.

  HostTensor make(const Shape& shape, DType as, Generator& random) const {
    HostTensor tensor(shape, as);
    fill(tensor, random);
    return tensor;
  }
};

/// Integers in lowest..highest, both included; i64 by default.
TENON_API Rng uniform_int(int64_t lowest, int64_t highest);
TENON_API Rng uniform(double lowest, double highest);
/// Every bit pattern: NaN with any payload, denormals, and boolean bytes other than 0 and 1.
TENON_API Rng any_bits();
/// Non-zero with this probability, and then often by a single bit. Floats have zeros of both signs.
TENON_API Rng sparse(double density);

}  // namespace tenon
