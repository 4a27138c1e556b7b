#include <filesystem>
#include <fstream>
#include <sstream>

#include "drivers/settings.h"
#include "manual/page.h"
#include "support/backends.h"

namespace tenon::test {
namespace {

class Manual : public WithHandle {
  void SetUp() override { open(Backend::x86); }
};

TEST_F(Manual, TheReferencePagesAreCurrent) {
  std::vector<Schema> schemas = operators();
  std::erase_if(schemas, [](const Schema& schema) { return schema.family.empty(); });
  std::map<std::string, std::string> pages = {{"README.md", reference_index(schemas)}};
  for (const Schema& schema : schemas) {
    const std::string name(schema.name);
    pages[name + ".md"] = reference_page(schema, *all_specs().at(name));
  }

  const std::filesystem::path folder = TENON_SOURCE "/docs/reference";
  for (const auto& [name, page] : pages) {
    if (setting("TENON_RECORD", 0) != 0) std::ofstream(folder / name) << page;
    std::ostringstream stored;
    stored << std::ifstream(folder / name).rdbuf();
    EXPECT_EQ(stored.str(), page) << name << " is stale. Run this test with TENON_RECORD=1.";
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    EXPECT_TRUE(pages.contains(entry.path().filename())) << entry.path() << " has no operator";
}

}  // namespace
}  // namespace tenon::test
