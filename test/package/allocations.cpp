#include <tenon/tenon.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <new>

// A call allocates nothing, whichever way it is made. This is a program of its own, since it
// replaces operator new.

namespace {
int allocations = 0;
}

[[gnu::noinline]] void* operator new(size_t size) {
  ++allocations;
  void* const memory = std::malloc(size == 0 ? 1 : size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}

int main() {
  using namespace tenon;
  std::array<float, 16> table{};
  std::array<float, 16> result{};
  std::array<int64_t, 4> rows = {3, 2, 1, 0};
  const TensorND src{table.data(), {{4, 4}, DType::f32}};
  const TensorND index{rows.data(), {{4}, DType::i64}};
  const TensorND dst{result.data(), src.layout};
  const TensorND turned = dst.permute({1, 0});  // It is repacked.

  const Handle handle = Handle::x86();
  const Buffer scratch(handle, 4096);
  const auto typed = handle.create_operator<Gather>();
  const AnyOperator any = typed;
  const auto typed_plan = typed.prepare({src.layout, index.layout}, {dst.layout});
  const Plan plan = any.prepare({src.layout, index.layout}, {turned.layout});
  const bool is_counting = std::exchange(allocations, 0) > 0;

  typed.get_workspace_in_bytes({src.layout, index.layout});
  handle.create_operator<Gather>().exec({src, index}, {dst});
  typed.exec({src, index}, {turned}, scratch.workspace());
  any.exec({src, index}, {dst});
  typed_plan.run({src, index}, {dst});
  plan.run({src, index}, {turned}, scratch.workspace());

  const int counted = allocations;
  std::cout << counted << " allocations\n";
  return is_counting && counted == 0 ? 0 : 1;
}
