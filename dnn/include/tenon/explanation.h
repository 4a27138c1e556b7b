#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenon/handle.h"

// What `explain` returns.

namespace tenon {

/// One kernel's view of a problem.
struct Candidate {
  std::string_view name;
  Backend backend = Backend::naive;
  std::string declined;                    ///< Why it cannot run; empty if it can.
  size_t workspace_bytes = 0;              ///< What a call pinned to it needs, if it can run.
  std::vector<std::string_view> repacked;  ///< The tensors that it copies through the workspace.
};

struct Explanation {
  std::string_view kernel;            ///< The one that would run; empty if none can.
  std::vector<Candidate> candidates;  ///< In the order in which they are asked.
};

/// A line for each candidate.
TENON_API std::string to_string(const Explanation& explanation);

}  // namespace tenon
