#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "messages.h"

namespace tenon::python {

/// What a documented function passes on. `_Operator` in _core.pyi describes the fields.
struct Request {
  const Schema& schema;
  const nb::tuple& inputs;
  const nb::tuple& parameters;
  nb::handle handle, out, returns;
  nb::handle dtype, shape, hints;
  nb::handle like;  ///< None, or an array that serves only to choose the library and the device.
  std::optional<std::string_view> kernel;
  std::optional<size_t> workspace_limit;
  /// "deduce_layout" or "explain", if the call is only to be asked about.
  std::optional<std::string_view> query;

  const char* name() const { return schema.name.data(); }
  /// Whether it runs in the exact form, since the outputs are dynamic and there is no capacity.
  bool is_exact() const {
    return !query && schema.capacity && *schema.capacity < parameters.size() &&
           parameters[*schema.capacity].is_none();
  }
};

/// The outputs that a call returns, in the order of its result.
class Results {
 public:
  explicit Results(const Request& request);

  size_t size() const { return size_; }
  /// Where the schema's output `output` is among the results, if it is.
  std::optional<size_t> position_of(size_t output) const;

  /// The result, from an object for each of the schema's outputs. One that is not valid gives None.
  nb::object pack(const std::array<nb::object, kMaxFields>& outputs) const;

 private:
  nb::handle type_;
  std::array<size_t, kMaxFields> outputs_{};
  size_t size_ = 1;
};

}  // namespace tenon::python
