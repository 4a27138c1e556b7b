#include "common/plans/segments.h"

#include "common/dispatch/rules.h"

namespace tenon::detail {

int64_t Segments::count_of(const char* name, const TensorLayout& layout) {
  require_index_dtype(name, layout);
  require_rank(name, layout, 1);
  require(!layout.empty(), "{} {} needs one entry more than there are segments", name, layout);
  return layout.numel() - 1;
}

std::optional<IndexFault> Segments::first_fault(const IndexRule& by) const {
  return offsets.visit([&](const auto* values) -> std::optional<IndexFault> {
    for (int64_t i = 0, previous = 0; i <= count; ++i) {
      const int64_t value = values[i * stride];
      if (value < previous || value > rows) return IndexFault{by, i, value, previous};
      previous = value;
    }
    return std::nullopt;
  });
}

}  // namespace tenon::detail
