#include "call.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <sys/mman.h>

namespace tenon::shim {
namespace {

/// On the CPU, each thread keeps a workspace of up to this size between calls. It then stays in the
/// caches, and the allocator does not map its pages anew each time.
constexpr size_t kKeptWorkspaceBytes = size_t{16} << 20;

}  // namespace

void prefer_huge_pages(const Tensor& x) {
  constexpr uintptr_t kHugePage = 2 << 20;
  if (!x.is_cpu() || x.nbytes() < 2 * kHugePage || !x.is_non_overlapping_and_dense()) return;
  auto* const data = static_cast<std::byte*>(x.mutable_data_ptr());
  const uintptr_t skipped = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  madvise(data + skipped, (x.nbytes() - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

Tensor Call::result(IntArrayRef shape, ScalarType dtype, at::MemoryFormat format, size_t i) const {
  const Tensor* given = destinations_[i];
  if (given == nullptr) return empty(shape, dtype, format);
  if (!is_in_place_) prefer_huge_pages(*given);
  if (given->scalar_type() != dtype) throw LayoutError("the result would have to be converted");
  if (given->sizes() != shape) {
    if (is_in_place_ || given->numel() != 0) throw LayoutError("the result has another shape");
    given->resize_(shape, format);
  }
  return *given;
}

Tensor Call::empty(IntArrayRef shape, ScalarType dtype, at::MemoryFormat format) const {
  if (!device_.is_cpu()) return at::empty(shape, at::TensorOptions(device_).dtype(dtype), format);
  Tensor x = at::detail::empty_cpu(shape, dtype, /*pin_memory=*/false, format);
  prefer_huge_pages(x);
  return x;
}

Workspace Call::workspace(size_t bytes, Tensor& owner) const {
  if (bytes == 0) return {};
  const auto size = static_cast<int64_t>(bytes);
  thread_local Tensor kept;
  if (!device_.is_cpu() || bytes > kKeptWorkspaceBytes) {
    owner = empty(size, at::kByte);
  } else {
    if (!kept.defined() || kept.numel() < size) kept = empty(size, at::kByte);
    owner = kept;
  }
  return {owner.mutable_data_ptr(), bytes};
}

}  // namespace tenon::shim
