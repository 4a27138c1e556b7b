#include "common/ops/selection/cond_take.h"

#include "x86/engines/compaction/compaction.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

struct TakeScratch {
  Compaction compaction;
  uint8_t* broadcast_mask;

  TakeScratch(const Problem<CondTake>& problem, const Device& /*device*/, Arena& arena)
      : compaction(problem.size, arena),
        broadcast_mask(arena.take<uint8_t>(problem.broadcast_bytes)) {}
};

void take_listed(const Call<CondTake>& call, Compaction::Listing& listing) {
  const TensorND& values = call.out.values;
  const auto room = [&] { return values.layout.numel() - listing.first_result(); };
  if (!listing.next() || room() <= 0) return;
  Writer value_writer(values, listing.first_result());
  std::optional<Writer> index_writer;
  if (call.out.index) index_writer.emplace(*call.out.index, listing.first_result());
  do {
    const int64_t count = std::min(listing.count(), room());
    listing.copy_elements(call.in.src, count, value_writer);
    if (!index_writer) continue;
    index_writer->generate<int64_t>(
        count, [positions = listing.positions(), origin = listing.origin()](int64_t i) {
          return hn::Add(load_widened<int64_t>(positions + i), hn::Set(Tag<int64_t>(), origin));
        });
  } while (listing.next() && room() > 0);
}

void cond_take(const Call<CondTake>& call) {
  const auto scratch = call.scratch<TakeScratch>();
  const ConstTensorND mask = whole_mask(call, scratch.broadcast_mask);
  const int64_t total = scratch.compaction.run(
      call, mask, [&](Compaction::Listing& listing) { take_listed(call, listing); });
  *call.out.count.as<int64_t>() = total;
  clear(call.device, call.out.values, total);
  if (call.out.index) pad_index(call.device, *call.out.index, total, call.param.fill_value);
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<CondTake> kernel_table<CondTake, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<CondTake> kTable[] = {
      {.name = "x86.bitmask",
       .packing = {.contiguous = {"src", "mask", "values", "index"}},
       .workspace = reserve<x86::simd::TakeScratch>,
       .run = x86::simd::cond_take}};
  return kTable;
}

}  // namespace tenon::detail
