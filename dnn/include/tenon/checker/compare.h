#pragma once

#include <optional>
#include <string_view>

#include "tenon/checker/host_tensor.h"
#include "tenon/error.h"

namespace tenon {

/// A kernel did not do what the reference or the contract says.
class TENON_API CheckFailure : public Error {
 public:
  using Error::Error;
};

/// How far a float may be from the exact value `want`:
///
///   ulps * (eps(dtype) * |want|  +  eps(accumulator) * sqrt(terms) * scale)
///
/// where `scale` is the largest finite |want| of the tensor, and the accumulator is f32 unless the
/// dtype is f64. There is no absolute floor, so zeros never pass for small values.
struct Tolerance {
  double ulps = 1;
  int64_t terms = 1;  ///< The length of the longest reduction.
};

/// Throws CheckFailure, naming the first element that differs. Without a tolerance, and for
/// integers, the dtypes and bits must be the same. With one, `want` may be wider.
TENON_API void expect_same(std::string_view name, const HostTensor& got, const HostTensor& want,
                           const std::optional<Tolerance>& tolerance = std::nullopt);

}  // namespace tenon
