#include "x86/engines/scattering/fold.h"

#include "x86/engines/slices/picks.h"
#include "x86/simd/numbers.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

template <Reduction kReduction, class Table, class Source>
class Folder {
 public:
  static void run(UpdateFold::Rows rows, std::span<const int64_t> entries) {
    const Folder folder(rows);
    if (rows.width == 1) {
      return folder.fold_narrow(entries, 0,
                                [](Table* to, const Source* from) { fold_one(to, from); });
    }
    if (rows.stride == 1 && rows.width * sizeof(Lane) == 16) {
      return folder.fold_narrow(entries, rows.width - 1, [](Table* to, const Source* from) {
        fold_vector(hn::Full128<Lane>(), to, from);
      });
    }
    folder.fold_rows(entries);
  }

  static void run_picks(const Scattering& problem, const ScatterTensors& tensors, int64_t begin,
                        int64_t end) {
    const auto* const updates = static_cast<const Source*>(tensors.updates);
    tensors.index.visit([&](const auto* index) {
      for_each_pick(
          problem, static_cast<Table*>(tensors.table), index, begin, end,
          [updates](int64_t i, Table& element) { fold_one(&element, updates + i); },
          [](int64_t /*skipped*/) {});
    });
  }

  static constexpr UpdateFold::Loops kLoops{run, run_picks};

 private:
  using Lane = Wide<Table>;

  explicit Folder(const UpdateFold::Rows& rows) : rows_(rows) {}

  HWY_INLINE Table* target(int64_t entry) const {
    return reinterpret_cast<Table*>(rows_.table + (entry >> rows_.position_bits));
  }
  HWY_INLINE const Source* source(int64_t entry) const {
    const int64_t position = entry & ((int64_t{1} << rows_.position_bits) - 1);
    return reinterpret_cast<const Source*>(rows_.source + position * rows_.pitch);
  }

  static HWY_INLINE void fold_one(Table* to, const Source* from) {
    if constexpr (std::is_floating_point_v<Table> && std::is_same_v<Table, Source>) {
      fold_vector(hn::CappedTag<Lane, 1>(), to, from);  // A scalar maximum would branch.
    } else {
      *to = narrow<Table>(combine(kReduction, widen(*to), widen(*from)));
    }
  }
  template <class D>
  static HWY_INLINE void fold_vector(D d, Table* to, const Source* from) {
    store_narrow(combine_lanes<kReduction>(d, load_wide(d, to), load_wide(d, from)), d, to);
  }

  /// For rows that take one step. Their sources lie close together, in order.
  template <class Step>
  HWY_INLINE void fold_narrow(std::span<const int64_t> entries, int64_t last,
                              const Step& step) const {
    const auto fetch = [&](int64_t entry) {
      prefetch(target(entry));
      if (last > 0) prefetch(target(entry) + last);
    };
    const int64_t count = std::ssize(entries);
    const int64_t ahead = std::min<int64_t>(48, count);
    for (int64_t i = 0; i < ahead; ++i) fetch(entries[i]);
    for (int64_t i = 0; i < count; ++i) {
      if (i + ahead < count) fetch(entries[i + ahead]);
      prefetch_ahead(source(entries[i]), 1);
      step(target(entries[i]), source(entries[i]));
    }
  }

  HWY_INLINE void fold_rows(std::span<const int64_t> entries) const {
    constexpr int64_t kQuarter = 16 / sizeof(Lane);
    const int64_t count = std::ssize(entries);
    const int64_t width = rows_.width;
    const int64_t in_vectors = rows_.stride == 1 ? width : 0;
    const int64_t ahead =
        std::min(count, std::clamp<int64_t>(2048 / (width * sizeof(Table)), 1, 32));
    for (int64_t i = 0; i < ahead; ++i) prefetch(target(entries[i]));
    for (int64_t i = 0; i < count; ++i) {
      Table* const to = target(entries[i]);
      const Source* const from = source(entries[i]);
      const int64_t next = entries[std::min(i + ahead, count - 1)];
      const Table* const next_to = target(next);
      const Source* const next_from = source(next);
      int64_t j = 0;
      for (; j + kLanes<Lane> <= in_vectors; j += kLanes<Lane>) {
        prefetch(next_to + j);
        prefetch(next_from + j);
        fold_vector(Tag<Lane>(), to + j, from + j);
      }
      if (j < width) prefetch(next_to + j * rows_.stride);
      prefetch(next_to + (width - 1) * rows_.stride);
      prefetch(next_from + width - 1);
      for (; j + kQuarter <= in_vectors; j += kQuarter) {
        fold_vector(hn::Full128<Lane>(), to + j, from + j);
      }
      for (; j < width; ++j) fold_one(to + j * rows_.stride, from + j);
    }
  }

  const UpdateFold::Rows rows_;
};

template <class Table, class Source>
UpdateFold::Loops folder_for(Reduction reduction) {
  if (reduction == Reduction::max) return Folder<Reduction::max, Table, Source>::kLoops;
  if (reduction == Reduction::min) return Folder<Reduction::min, Table, Source>::kLoops;
  if constexpr (std::is_same_v<Table, Flag>) {
    return {};
  } else {
    if (reduction == Reduction::mul) return Folder<Reduction::mul, Table, Source>::kLoops;
    return Folder<Reduction::add, Table, Source>::kLoops;
  }
}

UpdateFold::Loops choose_folder(Reduction reduction, DType table, DType source) {
  if (reduction == Reduction::none && table == source) {
    return visit_size(size_of(table),
                      []<class T>(T) { return Folder<Reduction::none, T, T>::kLoops; });
  }
  return visit_element(is_half(source) ? source : table, [&]<class T>(T) -> UpdateFold::Loops {
    if constexpr (kIsHalf<T>) {
      if (reduction == Reduction::none) return Folder<Reduction::none, float, T>::kLoops;
      return is_half(source) ? folder_for<float, T>(reduction) : folder_for<T, float>(reduction);
    } else {
      return folder_for<T, T>(reduction);
    }
  });
}

}  // namespace

UpdateFold::UpdateFold(Reduction reduction, DType table, DType source)
    : loops_(choose_folder(reduction, table, source)) {}

void fill_neutral(Reduction reduction, DType dtype, void* table, int64_t count) {
  if (reduction == Reduction::none) return;
  visit_element(dtype, [&]<class T>(T) {
    std::fill_n(static_cast<Wide<T>*>(table), count, neutral<Wide<T>>(reduction));
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
