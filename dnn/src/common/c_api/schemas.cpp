#include <deque>
#include <map>
#include <mutex>

#include "common/c_api/boundary.h"

namespace tenon::detail::c_api {
namespace {

/// A Schema as C structs, with the strings and arrays that they point to.
class SchemaForC {
 public:
  explicit SchemaForC(const Schema& schema) {
    for (const ParameterSchema& parameter : schema.parameters) {
      parameters_.push_back({default_of(parameter), keep(to_string(parameter.type)),
                             parameter.is_optional, keep(parameter.choices),
                             parameter.choices.size()});
    }
    for (const TensorSchema& tensor : schema.inputs) inputs_.push_back(tensor_of(tensor));
    for (const TensorSchema& tensor : schema.outputs) outputs_.push_back(tensor_of(tensor));
    whole_ = {keep(schema.name),     keep(schema.family),   parameters_.data(),
              parameters_.size(),    inputs_.data(),        inputs_.size(),
              outputs_.data(),       outputs_.size(),       schema.has_dynamic_outputs,
              keep(schema.backward), schema.backward.size()};
  }
  SchemaForC(const SchemaForC&) = delete;
  SchemaForC& operator=(const SchemaForC&) = delete;

  const tenon_schema* get() const { return &whole_; }

 private:
  const char* keep(std::string_view text) { return strings_.emplace_back(text).c_str(); }

  const char* const* keep(const std::vector<std::string_view>& texts) {
    std::vector<const char*>& list = lists_.emplace_back();
    for (const std::string_view each : texts) list.push_back(keep(each));
    return list.data();
  }

  tenon_tensor_schema tensor_of(const TensorSchema& tensor) {
    return {keep(tensor.name), static_cast<int32_t>(tensor.kind),
            tensor.in_place ? static_cast<int32_t>(*tensor.in_place) : -1};
  }

  /// Text and lists point into the Schema, which lasts as long as this does.
  tenon_parameter default_of(const ParameterSchema& parameter) {
    const char* const name = keep(parameter.name);
    const ParameterValue& value = parameter.default_value;
    if (const auto* boolean = value.get_if<bool>()) return tenon_boolean(name, *boolean);
    if (const auto* integer = value.get_if<int64_t>()) return tenon_integer(name, *integer);
    if (const auto* real = value.get_if<double>()) return tenon_real(name, *real);
    if (const auto* choice = value.get_if<std::string>()) return tenon_text(name, choice->c_str());
    if (const auto* list = value.get_if<Dims>())
      return tenon_list(name, list->begin(), list->size());
    const auto* const large = value.get_if<uint64_t>();
    tenon_parameter made = tenon_integer(name, large == nullptr ? 0 : static_cast<int64_t>(*large));
    made.kind = large == nullptr ? TENON_VALUE_NONE : TENON_VALUE_UNSIGNED;
    return made;
  }

  std::deque<std::string> strings_;
  std::deque<std::vector<const char*>> lists_;
  std::vector<tenon_parameter_schema> parameters_;
  std::vector<tenon_tensor_schema> inputs_, outputs_;
  tenon_schema whole_{};
};

const tenon_schema* schema_for_c(std::string_view name) {
  static std::mutex mutex;
  static auto* const kMade = new std::map<const Schema*, SchemaForC>;  // They outlast the program.
  const Schema* const schema = find_operator(name);
  require(schema != nullptr, "there is no operator '{}'", name);
  const std::lock_guard lock(mutex);
  return kMade->try_emplace(schema, *schema).first->second.get();
}

}  // namespace
}  // namespace tenon::detail::c_api

using namespace tenon::detail::c_api;

tenon_status tenon_schema_count(size_t* count) {
  return guarded([&] { required(count, "count") = tenon::operators().size(); });
}

tenon_status tenon_schema_at(size_t position, const tenon_schema** schema) {
  return guarded([&] {
    const std::vector<tenon::Schema> all = tenon::operators();
    tenon::detail::require(position < all.size(), "there are {} operators, so none at position {}",
                           all.size(), position);
    required(schema, "schema") = schema_for_c(all[position].name);
  });
}

tenon_status tenon_schema_find(const char* name, const tenon_schema** schema) {
  return guarded([&] { required(schema, "schema") = schema_for_c(required_text(name, "name")); });
}
