#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/detail/export.h"

namespace tenon {

/// As in "0.1.0".
TENON_API std::string_view version();

/// The names and versions of the compiler and the libraries that Tenon was built with.
TENON_API std::vector<std::pair<std::string, std::string>> build_info();

}  // namespace tenon
