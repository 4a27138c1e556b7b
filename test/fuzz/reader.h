#pragma once

#include <span>

#include "tenon/tenon.h"

namespace tenon::test {

/// Values from bytes. Past the end, the bytes are zero.
class Reader {
 public:
  explicit Reader(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  bool done() const { return bytes_.empty(); }

  int below(int limit) {
    if (done()) return 0;
    const int byte = bytes_.front();
    bytes_ = bytes_.subspan(1);
    return byte % limit;
  }

  /// Mostly small and positive, and otherwise near a power of two of either sign.
  int64_t integer() {
    const int kind = below(16);
    if (kind < 12) return kind % 6;
    if (kind < 14) return below(32) - 16;
    const uint64_t power = uint64_t{1} << below(64);
    const uint64_t near = power + below(5) - 2;
    return static_cast<int64_t>(kind == 14 ? near : 0 - near);
  }

  int axis() { return below(2 * kMaxRank + 2) - kMaxRank - 1; }
  int rank() { return below(4) > 0 ? below(4) : below(kMaxRank + 2); }

  Dims dims(int size) {
    Dims values;
    for (int i = 0; i < size; ++i) values.push_back(integer());
    return values;
  }

  TensorLayout layout() {
    const auto dtype = static_cast<DType>(below(kAllDTypes.size() + 1));
    const Shape shape = dims(rank());
    if (below(2) == 0) return {shape, dtype};
    return {shape, dims(shape.size()), dtype};
  }

 private:
  std::span<const uint8_t> bytes_;
};

}  // namespace tenon::test
