#include <tenon/tenon.h>

#include <array>
#include <iostream>

#include "cosine.h"

using namespace tenon;

int main() {
  register_cosine();
  const Handle handle = Handle::x86();

  // The rows of `a` are the columns of `b`, which is only a view of the same memory.
  std::array<float, 4> values = {3, 4, 0, 1};
  std::array<float, 2> result{};
  const TensorND a{values.data(), {{2, 2}, DType::f32}};
  const TensorND b = a.permute({1, 0});
  const TensorND dst{result.data(), {{2}, DType::f32}};

  // By its type.
  const auto typed = handle.create_operator<Cosine>();
  std::cout << to_string(typed.explain({a.layout, b.layout})) << '\n';
  const Buffer scratch(handle, typed.get_workspace_in_bytes({a.layout, b.layout}));
  typed.exec({a, b}, {dst}, scratch.workspace());

  // By its name, as a graph would hold it.
  const AnyOperator named = handle.create_operator("Cosine", {{"eps", 1e-6}});
  const Plan plan = named.prepare({a.layout, b.layout}, {dst.layout});
  plan.run({a, b}, {dst}, scratch.workspace());
  std::cout << to_string(named) << " gives " << result[0] << " and " << result[1] << '\n';
  return result[0] == 0.6F ? 0 : 1;
}
