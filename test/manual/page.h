#pragma once

#include <string>

#include "drivers/spec.h"

// The manual's reference pages, as Markdown. An operator's words come from its header, its
// interface from its schema, its kernels from the library, and its dtypes and its example from its
// spec.

namespace tenon::test {

std::string reference_page(const Schema& schema, const AnySpec& spec);
std::string reference_index(const std::vector<Schema>& schemas);

}  // namespace tenon::test
