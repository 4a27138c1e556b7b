#include <cstddef>

#include "fuzz/c_calls.h"
#include "fuzz/layouts.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const std::span rest(data + 1, size - 1);
  if (data[0] % 4 == 0) {
    tenon::test::fuzz_layouts(rest);
  } else {
    tenon::test::fuzz_c_call(rest);
  }
  return 0;
}
