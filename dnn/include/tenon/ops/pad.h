#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

/// dst = src with elements added at both ends of some axes. It has any rank and dtype. If `src` is
/// channels-last, so is `dst`.
///
/// `before` and `after` each list amounts for the last axes, in the order of the axes, and the
/// other axes get none. A negative amount crops, and only `constant` can pad an axis of which
/// nothing is left. As in PyTorch, `circular` repeats what is left after cropping, while `reflect`
/// and `replicate` see the whole axis. An amount may exceed the extent, and the pattern then goes
/// on, as in NumPy.
struct TENON_API Pad {
  enum class Mode : uint8_t {
    constant,   ///< v v | a b c | v v, where v is `value`.
    reflect,    ///< c b | a b c | b a
    replicate,  ///< a a | a b c | c c
    circular,   ///< b c | a b c | a b
  };

  Dims before{};
  Dims after{};
  Mode mode = Mode::constant;
  Scalar value = 0;  ///< It is converted as Relayout would.

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Pad",
                                       .parameters = {"before", "after", "mode", "value"},
                                       .inputs = {"src"},
                                       .outputs = {"dst"},
                                       .backward = {"PadBackward"},
                                       .family = "movement"};
};

constexpr std::array<std::string_view, 4> enum_names(Pad::Mode /*tag*/) {
  return {"constant", "reflect", "replicate", "circular"};
}

/// The gradient of Pad with the same parameters, of floats. Each element of `grad_src` is the sum
/// of `grad_dst` over its copies, or 0 if it has none.
struct TENON_API PadBackward {
  Dims before{};
  Dims after{};
  Pad::Mode mode = Pad::Mode::constant;

  template <class T>
  struct Inputs {
    T grad_dst{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "PadBackward",
                                       .parameters = {"before", "after", "mode"},
                                       .inputs = {"grad_dst"},
                                       .outputs = {"grad_src"},
                                       .family = "movement"};
};

}  // namespace tenon
