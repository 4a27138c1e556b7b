#include "common/core/text.h"

#include <fmt/args.h>
#include <fmt/format.h>

namespace tenon::detail {

std::string substitute(std::string_view pattern, std::initializer_list<std::string> values) {
  fmt::dynamic_format_arg_store<fmt::format_context> arguments;
  for (const std::string& value : values) arguments.push_back(std::string_view(value));
  return fmt::vformat(pattern, arguments);
}

std::string number_text(double value) { return fmt::to_string(value); }

}  // namespace tenon::detail
