#pragma once

#include "tenon/checker.h"

// Random changes to a valid call, which often make it invalid.

namespace tenon::test {

/// Small, or near a power of two at which some arithmetic overflows. Never negative.
int64_t wild_extent(Generator& random);
/// The same of either sign, down to INT64_MIN.
int64_t wild_integer(Generator& random);
double wild_real(Generator& random);

/// Changes one of the layouts, or one extent wherever it occurs. Throws LayoutError if no layout
/// can hold the result.
void disturb(detail::Layouts& layouts, Generator& random);

/// The same shape and dtype on strides that may overlap, or reach across the address space.
TensorLayout with_wild_strides(const TensorLayout& layout, Generator& random);

/// Changes parameters, of any of the types that operators have.
class ParameterChange {
 public:
  explicit ParameterChange(Generator& random) : random_(random) {}

  /// Whether a real number was replaced. The result may then be arbitrarily ill-conditioned.
  bool changed_a_real() const { return changed_a_real_; }

  /// Throws LayoutError if the parameter cannot hold the value that was drawn for it.
  AnyOperator of_one_parameter(const AnyOperator& op);

 private:
  ParameterValue changed(const ParameterSchema& parameter, const ParameterValue& value);
  Dims changed_list(const ParameterValue& value);

  Generator& random_;
  bool changed_a_real_ = false;
};

}  // namespace tenon::test
