#include "common/ops/image/nms.h"

#include <numeric>

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

template <class W>
Scratch<int64_t> kept_boxes(const Call<Nms>& call) {
  const InputsOf<Nms>& in = call.in;
  Scratch<int64_t> order(call.problem.boxes);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    const double of_a = load_number(in.scores, {a});
    const double of_b = load_number(in.scores, {b});
    return is_less(of_b, of_a) || (!is_less(of_a, of_b) && a < b);
  });

  Scratch<SizedBox<W>> boxes;
  Scratch<int64_t> classes;
  for (int64_t i = 0; i < call.problem.boxes; ++i) {
    const auto corner = [&](int64_t j) { return load_as<W>(in.boxes, {i, j}); };
    boxes.push_back(SizedBox<W>::of({corner(0), corner(1), corner(2), corner(3)}));
    classes.push_back(in.classes ? load_index(*in.classes, {i}) : 0);
  }

  Scratch<int64_t> kept;
  for (const int64_t i : order) {
    const auto suppresses = [&](int64_t better) {
      return classes[better] == classes[i] &&
             boxes[better].overlaps(boxes[i], static_cast<W>(call.problem.threshold));
    };
    if (std::none_of(kept.begin(), kept.end(), suppresses)) kept.push_back(i);
  }
  return kept;
}

void nms(const Call<Nms>& call) {
  const Scratch<int64_t> kept =
      visit_wide(call.problem.dtype, [&]<class W>(W) { return kept_boxes<W>(call); });
  const int64_t count = std::ssize(kept);
  call.size_outputs([&] { return count; });
  for (int64_t i = 0; i < call.out.index.layout.numel(); ++i)
    store_index(call.out.index, {i}, i < count ? kept[i] : call.param.fill_value);
  store_index(call.out.count, {}, count);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Nms> kernel_table<Nms, Backend::naive>() {
  return naive::only_kernel<Nms, naive::nms>;
}

}  // namespace tenon::detail
