#pragma once

#include "common/core/plan_cache.h"
#include "common/plans/contraction.h"

// A convolution and its two gradients as one problem. Each computes one of three tensors (the
// image, the weights and the output image, or their gradients) from the other two, with the same
// window geometry. So each is a Contraction, and the direction says which tensor plays which role.

namespace tenon::detail {

/// Which of a convolution's three tensors is computed from the other two.
enum class Direction : uint8_t { forward, data, filter };

/// How the window moves, with a value for each spatial axis. `before` and `after` are the padding.
struct Sliding {
  Dims stride, dilation, before, after;
  int64_t groups = 1;
};

/// Any direction, on two or three spatial axes: a single one has gained another, of extent 1.
///
///              left       right    output
///   forward    src        weight   dst
///   data       grad_dst   weight   grad_src
///   filter     grad_dst   src      grad_weight
struct Convolving : Contraction {
  Convolving(Direction its_direction, const Sliding& given, const Contraction& tensors);

  Direction direction;
  Sliding sliding;
};

/// A convolution in any direction, as a vendor is to see it.
struct ConvolutionForm {
  Direction direction;
  Sliding sliding;
  VendorLayouts whole;

  /// With all three as the problem has them.
  explicit ConvolutionForm(const Convolving& problem)
      : direction(problem.direction),
        sliding(problem.sliding),
        whole{problem.left.layout, problem.right.layout, problem.output.layout} {}

  /// For a kernel of our own: puts all three in channels-last and in `dtype`, and takes on as much
  /// of the epilogue as needs no conversion.
  void adopt_channels_last(const Convolving& problem, DType dtype);

  // `roles` has a left, a right and a result. These pick the one that stands for src, the weight or
  // dst, or for its gradient, in this direction.
  template <class Roles>
  auto& src_in(Roles& roles) const {
    return direction == Direction::forward ? roles.left
           : direction == Direction::data  ? roles.result
                                           : roles.right;
  }
  template <class Roles>
  auto& weight_in(Roles& roles) const {
    return direction == Direction::filter ? roles.result : roles.right;
  }
  template <class Roles>
  auto& dst_in(Roles& roles) const {
    return direction == Direction::forward ? roles.result : roles.left;
  }

  const TensorLayout& src() const { return src_in(whole); }
  const TensorLayout& weight() const { return weight_in(whole); }
  const TensorLayout& dst() const { return dst_in(whole); }

  PlanKey key(const char* type) const {
    return PlanKey(type, direction, sliding.stride, sliding.dilation, sliding.before, sliding.after,
                   sliding.groups, whole.left, whole.right, whole.result, whole.adds_bias);
  }
};

}  // namespace tenon::detail
