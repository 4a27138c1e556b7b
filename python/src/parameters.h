#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "messages.h"

// Python values as operator parameters. This only converts: the library checks the values.

namespace tenon::python {

/// A value, with the names that an error about it should give.
struct Parameter {
  const char* op;
  const char* name;
  nb::handle value;

  bool boolean() const;
  int64_t integer() const;
  double real() const;
  Scalar scalar() const;
  /// The position of the value, a string, among `names`.
  size_t choice(std::span<const std::string_view> names) const;
  /// A name such as "int32" or "i32", or a dtype of NumPy or PyTorch.
  DType dtype() const;
  /// None for none, one integer, or a sequence.
  Dims dims() const;
  /// A tenon.Layout.
  TensorLayout layout() const;
};

/// The operator with these values for its parameters, which follow the schema's order.
AnyOperator make_operator(const Handle& handle, const Schema& schema, const nb::tuple& values);

/// Makes one operator again and again. A loop mostly passes the very same objects as parameters,
/// and then they are not converted again. The GIL guards it.
class OperatorMaker {
 public:
  explicit OperatorMaker(const Schema& schema) : schema_(schema) {}

  AnyOperator make(const Handle& handle, const nb::tuple& values);

 private:
  const Schema& schema_;
  nb::tuple last_values_;
  std::optional<AnyOperator> last_;
};

/// A value as Python spells it.
nb::object python_value(const ParameterSchema& parameter, const ParameterValue& value);

/// The class tenon.Layout.
nb::handle layout_type();

}  // namespace tenon::python
