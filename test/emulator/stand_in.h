#pragma once

#include <cstring>

#include "cuda/vendor/plans.h"
#include "runtime.h"
#include "tenon/tenon.h"

// What the stand-ins for cuBLASLt and cuDNN share. They hold each form to what those document, and
// compute it with the reference. So the tests cover all that leads up to a vendor's call, and all
// that follows it.

namespace tenon::detail::cuda {

using Pointers = std::vector<void*>;

inline void expect(bool holds, const char* rule) {
  require<DeviceError>(holds, "the emulated vendor needs {}", rule);
}

class StandIn final : public Plans {
 public:
  using Compute = std::function<void(const Pointers&)>;

  /// Later ranks are offered only for the smallest results, which keeps the tests quick.
  StandIn(const TensorLayout& result, Compute compute)
      : ranks_(result.numel() <= 6 ? 4 : 1), compute_(std::move(compute)) {}

  Offer offer(int rank) const override {
    if (rank >= ranks_) return {"the emulated vendor has no such plan"};
    return {nullptr, workspace_bytes(rank)};
  }

  void run(int rank, std::span<const void* const> tensors, void* workspace,
           cudaStream_t stream) const override {
    Pointers pointers;
    for (const void* tensor : tensors) {
      expect(bytes_to_alignment(tensor, kVendorAlignment) == 0, "aligned tensors");
      pointers.push_back(const_cast<void*>(tensor));
    }
    expect(bytes_to_alignment(workspace, 256) == 0, "an aligned workspace");
    const auto work = [=, compute = compute_] {
      std::memset(workspace, 0xa5, workspace_bytes(rank));
      compute(pointers);
    };
    expect(emulator::enqueue_on_host(stream, work) == cudaSuccess, "its GPU to be current");
  }

 private:
  static int64_t workspace_bytes(int rank) { return 4000 - 1000 * rank; }

  int ranks_;
  Compute compute_;
};

template <class Op>
void compute(const Op& param, const InputsOf<Op>& in, const OutputsOf<Op>& out) {
  Handle::naive().create_operator(param).exec(in, out);
}

}  // namespace tenon::detail::cuda
