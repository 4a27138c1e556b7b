#pragma once

#include <string>

#include "checker/placement.h"
#include "tenon/checker/subject.h"

namespace tenon::detail {

/// What a run left behind.
struct Outcome {
  HostTensors outputs;
  std::string index_error;  ///< Its message; empty if there was none.
};

/// The state of memory and of the thread, none of which may affect a result.
struct Conditions {
  uint8_t output_poison = 0xa5;
  uint8_t workspace_poison = 0xa5;
  bool guards = true;
  bool flush_to_zero = false;
};

/// One way to lay out and make a call.
struct Trial {
  const HostTensors& values;
  OwnedFields<Placement> inputs, outputs;
  bool in_place = false;  ///< Outputs that have a partner replace it.
  bool exact = false;

  /// With every tensor contiguous.
  Trial(const Subject& subject, const Handle& handle, const HostTensors& input_values,
        bool in_f64 = false);

  Layouts input_layouts() const;
  Layouts output_layouts() const;
  std::string describe(const Schema& schema) const;

  /// Runs with exactly the workspace asked for, at an odd address. Throws CheckFailure for a write
  /// to anything but the outputs' elements and the workspace.
  Outcome run(const Subject& subject, const Target& target, const Conditions& conditions = {},
              const decltype(CheckSettings::launcher)& launcher = {}) const;
};

}  // namespace tenon::detail
