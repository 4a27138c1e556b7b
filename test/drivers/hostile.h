#pragma once

#include "drivers/spec.h"

// Random calls, valid and invalid. Both throw CheckFailure for a breach of the contract. With
// TENON_TRACE set, they print each call first, for one that crashes.

namespace tenon::test {

/// How far a call got.
enum class Fate : uint8_t { refused, planned, ran };

/// Disturbs the layouts, parameters and index values of a case. The handle must refuse it as the
/// reference does, or else plan it and, if it is small enough to run, give the reference's answer.
Fate call_disturbed(const AnyCase& given, const detail::HostTensors& values, const Handle& handle,
                    Generator& random);

/// Spoils one pointer, output layout or the workspace of a valid call. It must be refused with
/// nothing written.
Fate call_with_bad_memory(const AnyCase& given, const detail::HostTensors& values,
                          const Handle& handle, Generator& random);

/// Prints the line if TENON_TRACE is set.
void trace(const std::string& call);

/// As in "Sort{...} f32[2,3]".
std::string describe_call(const detail::Subject& subject, const detail::Layouts& inputs);

}  // namespace tenon::test
