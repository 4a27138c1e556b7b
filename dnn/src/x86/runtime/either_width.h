#pragma once

#include <variant>

#include "common/dispatch/kernel.h"

namespace tenon::detail::x86 {

/// A kernel's scratch struct that is a `ForF64` for f64 data, and otherwise a `ForF32`.
template <class ForF32, class ForF64>
class EitherEngine {
 public:
  template <class Problem>
  EitherEngine(const Problem& problem, const Device& device, Arena& arena)
      : engine_(dtype_of_problem(problem) == DType::f64
                    ? Either(std::in_place_type<ForF64>, problem, device, arena)
                    : Either(std::in_place_type<ForF32>, problem, device, arena)) {}

  template <class... Arguments>
  void run(const Arguments&... arguments) const {
    std::visit([&](const auto& engine) { engine.run(arguments...); }, engine_);
  }

 private:
  using Either = std::variant<ForF32, ForF64>;

  Either engine_;
};

template <template <class> class Engine>
using EitherWidth = EitherEngine<Engine<float>, Engine<double>>;

}  // namespace tenon::detail::x86
