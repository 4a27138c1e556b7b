#include "x86/engines/channels/slabs.h"

#include <numeric>

#include "x86/simd/moves.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kPartElements = 1 << 15;
constexpr int64_t kMostParts = 512;
/// Small sets share a slab until a sample has about this many elements in it.
constexpr int64_t kSlabRun = 1024;
/// While a slab of up to this many elements is written, the next one is prefetched.
constexpr int64_t kCachedSlab = 1 << 15;

}  // namespace

template <class W>
Slabs<W>::Slabs(const ChannelNorm& norm, const Device& device, Arena& arena)
    : norm_(norm),
      device_(device),
      is_across_(norm.channels_last ||
                 (norm.pixels > 0 && norm.pixels <= 128 && norm.batch_size() >= 4)),
      width_(std::max<int64_t>(norm.channels, 1)),
      positions_(norm.batch_size() * norm.pixels) {
  int64_t unit = 1;  // A part is a multiple of this many positions.
  if (norm.channels_last) {
    const int64_t filling = 16 / std::gcd(width_, int64_t{16});  // They make whole vectors.
    unit = repeat_ =
        std::clamp<int64_t>(positions_ / 32 / filling, 0, ceil_div(128 / filling, width_)) *
        filling;
    if (repeat_ == 0 || repeat_ * std::min(width_, kSlabRun) > kSlabRun) unit = repeat_ = 1;
    columns_ = repeat_ * width_;
  } else if (norm.channels > 0) {
    const int64_t in_set = std::max<int64_t>(norm.group_size * norm.pixels, 1);
    int64_t sets = std::max<int64_t>(kSlabRun / in_set, 1);
    if (sets > 16) sets = sets / 16 * 16;
    width_ = std::min(sets * norm.group_size, width_);
    if (is_across_) unit = norm.pixels;
    if (is_across_) columns_ = width_ * norm.pixels;
  }
  in_batch_ = ceil_div(norm.channels, width_);
  slabs_ = norm.batches() * in_batch_;
  // An even number of parts keeps two threads level. Each is deep enough to pay for its sums.
  const int64_t least = std::max(kPartElements / width_, 32 * unit);
  parts_ = std::min(positions_ / least, kMostParts);
  part_ =
      std::max(ceil_div(ceil_div(positions_, parts_ > 1 ? parts_ / 2 * 2 : 1), unit) * unit, unit);
  parts_ = std::max<int64_t>(ceil_div(positions_, part_), 1);

  shares_slabs_ = parts_ > 1 && slabs_ < 4 * device.info.threads && device.info.threads > 1;
  const int64_t workers = workers_for(device, shares_slabs_ ? slabs_ * parts_ : slabs_, 1);
  const int64_t slots = shares_slabs_ ? slabs_ : workers;
  sums_ = arena.take<double>(slots * parts_ * 2, room_for(width_));
  coefficients_ = arena.take<W>(slots * kChannelCoefficients, room_for(width_));
  column_rooms_ = arena.take<W>(workers * kChannelCoefficients, room_for(columns_));
}

template <class W>
void Slabs<W>::run(const Steps& steps) const {
  if (!shares_slabs_) {
    const int64_t cost = std::min(positions_ + 8, kTaskBytes) * width_ * 4 * int64_t{sizeof(W)};
    const auto run_slabs = [&](int worker, int64_t begin, int64_t end) {
      for (int64_t number = begin; number < end; ++number) {
        const Slab<W> slab = slab_at(number, worker);
        if (steps.measures) steps.center(slab);
        for (int64_t part = 0; part < parts_ && steps.measures; ++part)
          measure(steps, slab, part, worker);
        settle(steps, slab);
        for (int64_t part = 0; part < parts_; ++part) write(steps, slab, part, worker);
      }
      hwy::FlushStream();
    };
    return parallel_work(device_, slabs_, even_chunk(device_, slabs_, cost), run_slabs);
  }
  const auto for_each_part = [&](auto step) {
    parallel_work(device_, slabs_ * parts_, 1, [&](int worker, int64_t i, int64_t /*end*/) {
      (this->*step)(steps, slab_at(i / parts_, i / parts_), i % parts_, worker);
      hwy::FlushStream();
    });
  };
  if (steps.measures) {
    for (int64_t number = 0; number < slabs_; ++number) steps.center(slab_at(number, number));
    for_each_part(&Slabs::measure);
  }
  for (int64_t number = 0; number < slabs_; ++number) settle(steps, slab_at(number, number));
  for_each_part(&Slabs::write);
}

template <class W>
Slab<W> Slabs<W>::slab_at(int64_t number, int64_t slot) const {
  const int64_t room = room_for(width_);
  const int64_t channel = number % in_batch_ * width_;
  double* const sums = sums_ + slot * parts_ * 2 * room;
  Slab<W> slab{number / in_batch_, channel, std::min(width_, norm_.channels - channel), sums,
               sums + room,        {}};
  for (int i = 0; i < kChannelCoefficients; ++i)
    slab.k[i] = coefficients_ + (slot * kChannelCoefficients + i) * room;
  return slab;
}

template <class W>
void Slabs<W>::for_each_runs(const Slab<W>& slab, int64_t part,
                             FunctionRef<void(const ChannelRuns&)> f) const {
  const int64_t pixels = norm_.pixels;
  const int64_t channels = norm_.channels;
  int64_t position = slab.batch * positions_ + part * part_;
  const int64_t positions = std::min(part_, positions_ - part * part_);
  if (norm_.channels_last) {
    const int64_t rows = positions / repeat_;
    if (rows > 0) f({position * channels, columns_, rows, columns_});
    if (positions % repeat_ == 0) return;
    return f({position * channels + rows * columns_, positions % repeat_ * channels});
  }
  for (const int64_t end = position + positions; position < end;) {
    const int64_t pixel = position % pixels;
    const int64_t count = std::min(pixels - pixel, end - position);
    const int64_t offset = (position / pixels * channels + slab.channel) * pixels + pixel;
    const int64_t rows = count == pixels ? (end - position) / pixels : 1;
    f({offset, is_across_ ? slab.channels * pixels : count, rows, channels * pixels,
       is_across_ ? 1 : slab.channels, pixels});
    position += count * rows;
  }
}

template <class W>
W* Slabs<W>::spread(const Slab<W>& slab, W* of_channels, W* room) const {
  if (norm_.channels_last && repeat_ == 1) return of_channels;
  if (norm_.channels_last) {
    copy_matrix<hwy::MakeUnsigned<W>>({as_bits(of_channels), 0, 1}, repeat_, width_,
                                      {as_bits(room), width_, 1});
  } else {
    copy_matrix<hwy::MakeUnsigned<W>>({as_bits(of_channels), 1, 0}, slab.channels, norm_.pixels,
                                      {as_bits(room), norm_.pixels, 1});
  }
  return room;
}

template <class W>
void Slabs<W>::measure(const Steps& steps, const Slab<W>& slab, int64_t part, int worker) const {
  double* const first = slab.first + part * 2 * room_for(width_);
  double* const second = first + room_for(width_);
  std::fill_n(first, 2 * room_for(width_), 0);
  if (!is_across_) {
    return for_each_runs(slab, part, [&](ChannelRuns runs) {
      runs.ahead = runs.rows > 1 && runs.count < 512 ? 2 * runs.pitch : 512;
      steps.pass.sum_along(runs, slab.k[0], first, second);
    });
  }
  const int64_t room = room_for(columns_);
  W* const sums = column_rooms_ + worker * kChannelCoefficients * room;
  const W* const centers = spread(slab, slab.k[0], sums + 2 * room);
  std::fill_n(sums, 2 * room, 0);
  for_each_runs(slab, part, [&](const ChannelRuns& runs) {
    steps.pass.sum_across(runs, centers, sums, sums + room);
  });
  for (const auto& [columns, totals] : {std::pair{sums, first}, {sums + room, second}}) {
    for (int64_t i = 0; i < repeat_ && norm_.channels_last; ++i) {
      for (int64_t c = 0; c < width_; ++c) totals[c] += columns[i * width_ + c];
    }
    for (int64_t c = 0; c < slab.channels && !norm_.channels_last; ++c) {
      const W* const plane = columns + c * norm_.pixels;
      totals[c] = sum_pair<W>(norm_.pixels, [=](auto at) { return Terms<W>{load(plane, at)}; })[0];
    }
  }
}

template <class W>
void Slabs<W>::settle(const Steps& steps, const Slab<W>& slab) const {
  const int64_t size = 2 * room_for(width_);
  if (!steps.measures) std::fill_n(slab.first, size, 0);
  for (int64_t part = 1; part < parts_ && steps.measures; ++part) {
    for (int64_t i = 0; i < size; ++i) slab.first[i] += slab.first[part * size + i];
  }
  steps.settle(slab);
}

template <class W>
void Slabs<W>::write(const Steps& steps, const Slab<W>& slab, int64_t part, int worker) const {
  ChannelCoefficients<W> k = slab.k;
  for (int i = 0; i < steps.coefficients && is_across_; ++i)
    k[i] = spread(slab, k[i],
                  column_rooms_ + (worker * kChannelCoefficients + i) * room_for(columns_));
  const bool fetches_next = steps.measures && !shares_slabs_ && positions_ <= kCachedSlab / width_;
  for_each_runs(slab, part, [&](ChannelRuns runs) {
    const bool is_broken =
        runs.rows > 1 && runs.count * runs.planes < std::min(runs.pitch, 2 * kSlabRun);
    runs.ahead = fetches_next ? width_ * norm_.pixels : is_broken ? runs.pitch : 512;
    is_across_ ? steps.pass.write_across(runs, k) : steps.pass.write_along(runs, k);
  });
}

template class Slabs<float>;
template class Slabs<double>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
