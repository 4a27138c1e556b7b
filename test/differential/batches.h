#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "differential/cases.h"

// A batch is a range of cases that one child process runs. The child reports each kernel before it
// starts, so when the child dies its parent knows which case and kernel were to blame.

namespace tenon::test::differential {

/// An instruction set for which oneDNN has kernels of its own.
struct InstructionSet {
  std::string name;
  std::string for_onednn;  ///< The value of ONEDNN_MAX_CPU_ISA that selects it.
  Isa for_tenon;
};

/// Those that this processor has.
std::vector<InstructionSet> instruction_sets();

/// The cases of a run are numbered: first the known ones, and then those drawn from its seed.
struct Batch {
  InstructionSet isa;
  uint64_t seed;
  int64_t begin, end;
};

struct Tally {
  int64_t cases = 0, failures = 0;
  std::map<std::string, int64_t> runs;  ///< By kernel.

  void add(const Tally& other);
};

/// The child's part: runs a batch in this process, and reports on the standard output.
void run_here(const Batch& batch);

/// The parent's part: runs a batch in a child, and goes on in another one after each crash. It
/// prints every failure.
Tally run_in_children(Batch batch);

}  // namespace tenon::test::differential
