#include "tenon/checker/random.h"

#include "common/core/text.h"
#include "common/math/arithmetic.h"

namespace tenon {
namespace {

/// An Rng that calls `draw(tensor, position, random)` for each element.
template <class Draw>
Rng for_each_element(DType dtype, Draw draw) {
  return {[draw](HostTensor& tensor, Generator& random) {
            for (int64_t i = 0; i < tensor.numel(); ++i) draw(tensor, i, random);
          },
          dtype};
}

}  // namespace

uint64_t Generator::bits() {  // SplitMix64.
  uint64_t z = state_ += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

int64_t Generator::between(int64_t lowest, int64_t highest) {
  detail::require(lowest <= highest, "Generator: the range {}..{} is empty", lowest, highest);
  const uint64_t size = static_cast<uint64_t>(highest) - static_cast<uint64_t>(lowest) + 1;
  return static_cast<int64_t>(static_cast<uint64_t>(lowest) + (size == 0 ? bits() : bits() % size));
}

double Generator::unit() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

Rng uniform_int(int64_t lowest, int64_t highest) {
  return for_each_element(DType::i64, [=](HostTensor& tensor, int64_t i, Generator& random) {
    const int64_t value = random.between(lowest, highest);
    if (tensor.dtype() == DType::i64) return tensor.set_bits(i, value);
    tensor.set(i, static_cast<double>(value));
  });
}

Rng uniform(double lowest, double highest) {
  return for_each_element(DType::f32, [=](HostTensor& tensor, int64_t i, Generator& random) {
    tensor.set(i, lowest + (highest - lowest) * random.unit());
  });
}

Rng any_bits() {
  return for_each_element(DType::f32, [](HostTensor& tensor, int64_t i, Generator& random) {
    tensor.set_bits(i, random.bits());
  });
}

Rng sparse(double density) {
  return for_each_element(DType::f32, [=](HostTensor& tensor, int64_t i, Generator& random) {
    const uint64_t magnitude = detail::nonzero_bits(tensor.dtype());
    const uint64_t noise = random.bits();
    uint64_t bits = noise & ~magnitude;  // The sign of a float; nothing of an integer.
    if (random.chance(density)) {
      bits |= uint64_t{1} << random.between(0, std::popcount(magnitude) - 1);
      if (random.chance(0.5)) bits |= noise;
    }
    tensor.set_bits(i, bits);
  });
}

}  // namespace tenon
