#pragma once

#include <initializer_list>
#include <type_traits>

#include "tenon/signature.h"

namespace tenon {

/// Names of inputs or outputs. A name that none of the operators has does not compile.
template <class... Ops>
class TensorNames : public Names {
 public:
  constexpr TensorNames() = default;
  TENON_CONSTEVAL TensorNames(std::initializer_list<const char*> names) : Names(names) {
    for (const char* name : names) {
      if (!(... || (Ops::signature.inputs.contains(name) || Ops::signature.outputs.contains(name))))
        throw LayoutError("the operator has no tensor of this name");
    }
  }
  template <class... Others>
  constexpr explicit TensorNames(const TensorNames<Others...>& checked) : Names(checked) {}
};

/// The layouts that a kernel needs, by the names of its tensors. A tensor that has another layout
/// is copied through the workspace, and the kernel sees only the copy. An output's copy starts with
/// undefined contents, so a kernel must write all of it.
///
/// Several operators can share one Packing. Each then ignores the names that it lacks.
template <class... Ops>
struct Packing {
  TensorNames<Ops...> contiguous{};  ///< Row-major.
  TensorNames<Ops...> dense{};       ///< Row-major under any order of the axes.
  /// Dense, in the order of the first, which has their shape: item by item.
  TensorNames<Ops...> alike{};
  /// All row-major or all channels-last, as the first that is only one of the two is.
  TensorNames<Ops...> images{};

  template <class Op>
  requires(sizeof...(Ops) > 1 && (... || std::is_same_v<Op, Ops>)) constexpr operator Packing<Op>()
      const {
    using Own = TensorNames<Op>;
    return {Own(contiguous), Own(dense), Own(alike), Own(images)};
  }
};

namespace detail {

/// A Packing without its operator's type.
struct AnyPacking {
  const Names &contiguous, &dense, &alike, &images;
  bool is_all_contiguous = false;

  template <class Op>
  static AnyPacking of(const Packing<Op>& packing) {
    return {packing.contiguous, packing.dense, packing.alike, packing.images};
  }
};

}  // namespace detail
}  // namespace tenon
