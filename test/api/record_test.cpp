#include <fstream>
#include <iterator>
#include <sstream>

#include "drivers/settings.h"
#include "drivers/spec.h"
#include "support/backends.h"

// operators.txt holds the released operators. With TENON_RECORD=1, this test adds what is new to
// it, provided that nothing in it was broken.

namespace tenon::test {
namespace {

constexpr const char* kRecordPath = TENON_SOURCE "/test/api/operators.txt";

Record read_record() {
  Record record;
  std::ifstream file(kRecordPath);
  for (std::string title, line; std::getline(file, title, ':') && std::getline(file, line);) {
    std::istringstream items(line);
    record[title].assign(std::istream_iterator<std::string>(items), {});
  }
  return record;
}

void write_record(const Record& record) {
  std::ofstream file(kRecordPath);
  for (const auto& [title, items] : record) {
    file << title << ':';
    for (const std::string& item : items) file << ' ' << item;
    file << '\n';
  }
}

/// A list breaks programs unless it keeps its items, and any new tensor may be left out.
bool is_compatible(const std::string& title, const std::vector<std::string>& released,
                   const std::vector<std::string>& now) {
  const auto [old, added] = std::ranges::mismatch(released, now);
  if (old != released.end()) return false;
  if (!title.ends_with(" inputs") && !title.ends_with(" outputs")) return true;
  return std::all_of(added, now.end(), [](const std::string& tensor) {
    return tensor.ends_with('?') || tensor.ends_with('*');
  });
}

TEST(Api, OnlyAppendingIsCompatible) {
  EXPECT_TRUE(is_compatible("Op inputs", {"a"}, {"a", "b?"}));
  EXPECT_TRUE(is_compatible("Op mode", {"a"}, {"a", "b"}));
  EXPECT_FALSE(is_compatible("Op inputs", {"a"}, {"a", "b"}));
  EXPECT_FALSE(is_compatible("Op mode", {"a", "b"}, {"b", "a"}));
  EXPECT_FALSE(is_compatible("Op mode", {"a", "b"}, {"a"}));
}

TEST(Api, OperatorsKeepWhatWasReleased) {
  Record now;
  for (const auto& [name, spec] : all_specs()) now.insert(spec->record.begin(), spec->record.end());
  const Record released = read_record();
  for (const auto& [title, items] : released) {
    EXPECT_TRUE(now.contains(title) && is_compatible(title, items, now.at(title)))
        << title << " was released as " << testing::PrintToString(items);
  }
  if (HasFailure()) return;
  if (setting("TENON_RECORD", 0) != 0) write_record(now);
  EXPECT_TRUE(read_record() == now) << "The API has grown. Run this test with TENON_RECORD=1.";
}

}  // namespace
}  // namespace tenon::test
