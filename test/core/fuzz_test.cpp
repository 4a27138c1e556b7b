#include "fuzz/c_calls.h"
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

TEST(Fuzz, RandomCallsFromCRunOrGetAStatus) {
  Generator random(1);
  std::vector<uint8_t> bytes(200);
  int ran = 0;
  for (int round = 0; round < 5000; ++round) {
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random.bits());
    ASSERT_NO_THROW(ran += fuzz_c_call(bytes) ? 1 : 0) << "in round " << round;
  }
  EXPECT_GT(ran, 25);
}

}  // namespace
}  // namespace tenon::test
