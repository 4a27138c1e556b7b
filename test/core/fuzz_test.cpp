#include "fuzz/layouts.h"
#include "support/backends.h"

namespace tenon::test {
namespace {

TEST(Fuzz, LayoutsAgreeWithBruteForceOnRandomBytes) {
  Generator random(1);
  std::vector<uint8_t> bytes(200);
  for (int round = 0; round < 500; ++round) {
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random.bits());
    ASSERT_NO_THROW(fuzz_layouts(bytes)) << "in round " << round;
  }
}

}  // namespace
}  // namespace tenon::test
