#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace nn {

enum class Size : uint8_t { tiny, small, full };

struct Options {
  std::string data;
  bool on_gpu = false;
  Size size = Size::small;
  std::optional<int64_t> steps;
  std::string trace;  ///< A directory, or empty.
};

/// A program's `main`: parses the command line, calls `run`, and reports any error. `usage` has the
/// program's own part of the help.
int run_program(int argc, char** argv, const char* usage,
                const std::function<void(const Options&)>& run);

}  // namespace nn
