#include <fstream>
#include <sstream>

#include "drivers/spec.h"
#include "support/backends.h"

namespace tenon::test {
namespace {

class Docs : public WithHandle {
  void SetUp() override { open(Backend::x86); }
};

TEST_F(Docs, TheSupportTableIsThatOfTheKernelTables) {
  std::string table = "| Operator | x86 kernels | CUDA kernels |\n|---|---|---|\n";
  for (const auto& [name, spec] : all_specs()) {
    table += "| " + name + " |";
    for (const Handle& each : {handle(), Handle::cuda()}) {
      for (const std::string_view kernel : spec->cases.at(0).subject->kernels(each)) {
        table.append(" `").append(kernel).append("`");
      }
      table += " |";
    }
    table += '\n';
  }
  std::ostringstream page;
  page << std::ifstream(TENON_SOURCE "/docs/operators.md").rdbuf();
  EXPECT_NE(page.str().find(table), std::string::npos) << "docs/operators.md should have:\n"
                                                       << table;
}

}  // namespace
}  // namespace tenon::test
