#include "common/ops/selection/cumsum.h"

#include "x86/ops/selection/scanner.h"

// Cumsum, on the scans of scanner.h. Floats are summed in pieces, as Total explains.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

template <class Sum>
struct Summation {
  using Number = Sum;
  using Summary = Total<Sum>;
  using ColumnTag = hn::Full128<Sum>;
  static constexpr Reduction kReduction = Reduction::add;

  HWY_INLINE static auto get(const Sum* in) { return hn::LoadU(ColumnTag(), in); }
  HWY_INLINE static void put(hn::Vec<ColumnTag> sums, Sum* out, bool stream) {
    store_or_stream(stream, sums, ColumnTag(), out);
  }

  /// It takes 16 bytes at a time: wider vectors would pay for moves between their halves, and
  /// memory is the limit anyway.
  template <bool kReverse>
  HWY_INLINE static Total<Sum> scan(const Sum* in, Sum* out, int64_t count, Total<Sum> earlier,
                                    bool exclusive, bool stream) {
    const hn::Full128<Sum> d;
    constexpr int64_t kStep = 16 / sizeof(Sum);
    stream = stream && address_of(kReverse ? out + count : out) % 16 == 0;
    const auto base = static_cast<Sum>(earlier);
    const auto bases = hn::Set(d, base);
    auto carry = hn::Zero(d);
    int64_t done = 0;
    for (; done + kStep <= count; done += kStep) {
      const int64_t at = kReverse ? count - done - kStep : done;
      prefetch(in + at, kReverse ? -2048 : 2048);
      auto sums = hn::LoadU(d, in + at);
      if constexpr (kReverse) sums = hn::Reverse(d, sums);
      sums = hn::Add(sums, hn::ShiftLeftLanes<1>(d, sums));
      if constexpr (kStep == 4) sums = hn::Add(sums, hn::ShiftLeftLanes<2>(d, sums));
      auto result =
          hn::Add(hn::Add(exclusive ? hn::ShiftLeftLanes<1>(d, sums) : sums, carry), bases);
      if constexpr (kReverse) result = hn::Reverse(d, result);
      store_or_stream(stream, result, d, out + at);
      carry = hn::Add(carry, hn::Broadcast<kStep - 1>(sums));
    }
    Sum total = hn::GetLane(carry);
    for (; done < count; ++done) {
      const int64_t at = kReverse ? count - done - 1 : done;
      const Sum before = std::exchange(total, total + in[at]);
      out[at] = (exclusive ? before : total) + base;
    }
    return earlier + total;
  }

  static Summary summarize(const Sum* in, int64_t count) {
    const int64_t share = count / kStreams / kLanes<Sum> * kLanes<Sum>;
    Total<Sum> total = 0;
    for (int64_t i = 0; i < share;) {
      std::array<Lanes<Sum>, kStreams> sums{};
      for (const int64_t end = std::min(share, i + kStepsInPiece * kLanes<Sum>); i < end;
           i += kLanes<Sum>) {
        for (int64_t s = 0; s < kStreams; ++s)
          sums[s] = sums[s] + hn::LoadU(Tag<Sum>(), in + s * share + i);
      }
      total += sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    for (int64_t i = kStreams * share; i < count; ++i) total += in[i];
    return total;
  }
};

void cumsum(const Call<Cumsum>& call) {
  call.problem.visit_number([&]<class Sum>(Sum) {
    Scanner<Summation<Sum>>(call.device, call.problem, call.in.src, call.out.dst).run();
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Cumsum> kernel_table<Cumsum, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Cumsum> kTable[] = {
      {.name = "x86.scan", .packing = {.alike = {"src", "dst"}}, .run = x86::simd::cumsum}};
  return kTable;
}

}  // namespace tenon::detail
