#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Text as tokens. Each byte is one.

namespace nn {

/// The bytes of a file, of which there must be at least `least`.
std::string read_text(const std::string& path, int64_t least);

void append_tokens(std::vector<int32_t>& tokens, std::string_view text);

/// Prints what a model has written.
void show_sample(std::string text);

}  // namespace nn
