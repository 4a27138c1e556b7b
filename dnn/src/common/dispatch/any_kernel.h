#pragma once

#include <atomic>
#include <string_view>

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "tenon/detail/definition.h"
#include "tenon/packing.h"

namespace tenon::detail {

/// In the exact form, this allocates the outputs once their count is known.
using AllocateOutputs = FunctionRef<void(int64_t count)>;

/// A checked call, as one kernel would see it. Its tensors have been repacked for that kernel.
struct Offer {
  const void* param;
  const Operands& operands;
  const void* problem;
  const Device& device;
};

/// A Kernel<Op>, or a user's OwnKernel<Op>, without its operator's type. Kernel describes what the
/// functions do.
class AnyKernel {
 public:
  virtual ~AnyKernel() = default;

  /// The string lasts until the process ends.
  virtual std::string_view name() const = 0;
  virtual AnyPacking packing() const = 0;
  virtual const char* declines(const Offer& offer) const = 0;
  virtual void reserve(const Offer& offer, Arena& arena) const = 0;
  virtual bool yields(const Offer& offer) const = 0;
  virtual void run(const Offer& offer, Arena arena, const AllocateOutputs* allocate) const = 0;
};

/// A kernel that a program has registered. Calls walk the list of these without a lock, so a node
/// is never freed: to be removed, it is marked as withdrawn.
class AddedKernel : public AnyKernel {
 public:
  Backend backend = Backend::naive;
  AddedKernel* older = nullptr;
  std::atomic<bool> is_withdrawn = false;
};

}  // namespace tenon::detail
