#include "gpu.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace emulator {
namespace {

const Gpu* named(std::string_view name) {
  std::string known;
  for (const Gpu& each : kGpus) {
    if (each.name == name) return &each;
    known.append(known.empty() ? "" : ", ").append(each.name);
  }
  throw std::invalid_argument("the emulator has no GPU '" + std::string(name) + "'; it has " +
                              known);
}

const Gpu*& selected() {
  static const Gpu* current = [] {
    const char* const name = std::getenv("TENON_EMULATED_GPU");
    return name != nullptr ? named(name) : kGpus.data();
  }();
  return current;
}

}  // namespace

const Gpu& gpu() { return *selected(); }
void select_gpu(std::string_view name) { selected() = named(name); }

}  // namespace emulator
