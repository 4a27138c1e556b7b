#pragma once

#include <string>
#include <string_view>

#include "tenon/any_operator.h"

namespace tenon {

/// What a CallHook is told. A call that was refused, or that has no elements, reaches no kernel and
/// so no hook. The references last until the hook returns, and whatever it throws passes through.
struct CallEvent {
  enum class Stage : uint8_t { started, finished, failed };

  Stage stage;
  const AnyOperator& op;  ///< With its schema, parameters and handle.
  std::string_view kernel;
  /// In the exact form, the outputs have their pointers and sizes only once the call has finished.
  const TensorArguments<ConstTensorND>& inputs;
  const TensorArguments<TensorND>& outputs;
  size_t workspace_bytes;
  /// The time since the call started. On CUDA that is the time to enqueue it.
  double seconds;
};

/// As in "Softmax{axis=-1, log=false} src=f32[2,3] -> dst=f32[2,3] | x86.lines".
TENON_API std::string to_string(const CallEvent& event);

}  // namespace tenon
