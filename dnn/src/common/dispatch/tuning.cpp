#include "common/dispatch/tuning.h"

#include <chrono>

#include "common/core/text.h"

namespace tenon::detail {
namespace {

/// The best of a few samples, each long enough that waiting for the device is a small part of it.
double seconds_per_call(const Device& device, FunctionRef<void()> call) {
  constexpr double kSample = 1e-3;
  constexpr double kPatience = 0.25;
  constexpr int kSamples = 5;
  const auto time = [&](int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) call();
    device.wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
  };
  time(1);  // It builds the plan, and warms the caches.
  double best = time(1);
  const auto calls = static_cast<int>(std::clamp(kSample / best, 1.0, 100.0));
  for (int i = 1; i < kSamples && i * best < kPatience; ++i) best = std::min(best, time(calls));
  return best;
}

void refuse_in_place(const Signature& signature, Fields<ConstTensorND> in, Fields<TensorND> out) {
  for (size_t field = 0; field < out.size(); ++field) {
    for (size_t partner = 0; partner < in.size(); ++partner) {
      if (!signature.may_replace(field, partner)) continue;
      for (size_t i = 0; i < std::min(out[field].size(), in[partner].size()); ++i) {
        require(out[field][i].layout.empty() || out[field][i].data != in[partner][i].data,
                "{}: tuning repeats the call, so {} cannot be {}", signature.name,
                signature.outputs[field], signature.inputs[partner]);
      }
    }
  }
}

}  // namespace

std::string_view fastest_kernel(const Device& device, const Signature& signature,
                                Fields<ConstTensorND> in, Fields<TensorND> out,
                                const Explanation& explanation, size_t workspace_bytes,
                                FunctionRef<void(std::string_view)> run) {
  require<UnsupportedError>(!device.is_capturing(), "{}: nothing is timed during graph capture",
                            signature.name);
  refuse_in_place(signature, in, out);
  std::string_view fastest;
  double best = 0;
  for (const Candidate& candidate : explanation.candidates) {
    if (!candidate.declined.empty() || candidate.workspace_bytes > workspace_bytes) continue;
    if (candidate.backend == Backend::naive && !fastest.empty()) break;
    const double seconds = seconds_per_call(device, [&] { run(candidate.name); });
    if (!fastest.empty() && seconds >= best) continue;
    fastest = candidate.name;
    best = seconds;
  }
  require<UnsupportedError>(!fastest.empty(),
                            "{}: no kernel can run this call in {} bytes of workspace\n{}",
                            signature.name, workspace_bytes, explanation);
  return fastest;
}

}  // namespace tenon::detail
