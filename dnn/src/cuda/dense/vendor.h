#pragma once

#include "cuda/dense/plans.h"

// A vendor's plan as a kernel: which problems it is offered, in what form, and how it is run.

namespace tenon::detail::cuda {

/// One of the plans for a problem, or the reason why there is none.
class Choice {
 public:
  static Choice of(const Problem<MatrixMul>& product, const Device& device, int rank);
  /// With `widened`, 16-bit operands go as f32. They are exact in TF32, so tensor cores still
  /// serve.
  static Choice of(const Convolving& convolution, const Device& device, int rank, bool widened);
  static Choice of(const Attending& attention, std::span<const TensorLayout* const> layouts,
                   const Device& device, int rank);

  const char* declined() const { return offer_.declined; }
  int64_t workspace_bytes() const { return offer_.workspace_bytes; }
  const VendorLayouts& layouts() const { return layouts_; }

  /// Plans cannot depend on addresses. A call whose tensors fail this runs our own kernel instead.
  static bool are_aligned(std::span<const void* const> tensors);
  void run(const Device& device, std::span<const void* const> tensors, void* workspace) const;

 private:
  explicit Choice(const char* reason) : offer_{reason} {}
  template <class Form>
  Choice(const Device& device, const Form& form, const PlanKey& key, Numerics numerics, int rank);

  std::shared_ptr<const Plans> plans_;
  Plans::Offer offer_;
  int rank_ = 0;
  VendorLayouts layouts_;
};

/// A Contraction by a Choice.
class VendorContraction {
 public:
  VendorContraction(const Contraction& job, Choice choice, const Device& device, Arena& arena)
      : device_(device),
        choice_(std::move(choice)),
        handover_(job, choice_.layouts(), arena),
        workspace_(arena.take<std::byte>(choice_.workspace_bytes())) {}

  /// Returns false, having done nothing, if a tensor is not aligned.
  bool run() const;

 private:
  const Device& device_;
  Choice choice_;
  Handover handover_;
  void* workspace_;
};

/// Two scratch structs over the same memory: `Vendor`, and `Own` for the calls that it returns.
template <class Vendor, class Own>
class WithFallback {
 public:
  template <class AnyProblem>
  WithFallback(const AnyProblem& problem, const Device& device, Arena& arena)
      : other_(arena), vendor_(problem, device, arena), own_(problem, device, other_) {
    if (other_.bytes_needed() > arena.bytes_needed()) arena = other_;
  }

  static constexpr auto declines = Vendor::declines;

  template <class... Arguments>
  void run(const Arguments&... arguments) const {
    if (!vendor_.run(arguments...)) own_.run(arguments...);
  }

 private:
  Arena other_;
  Vendor vendor_;
  Own own_;
};

}  // namespace tenon::detail::cuda
