#include <cstddef>

#include "fuzz/layouts.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tenon::test::fuzz_layouts({data, size});
  return 0;
}
