#include "tenon/version.h"

namespace tenon {

std::string_view version() { return TENON_VERSION; }

std::vector<std::pair<std::string, std::string>> build_info() { return {TENON_BUILD_INFO}; }

}  // namespace tenon
