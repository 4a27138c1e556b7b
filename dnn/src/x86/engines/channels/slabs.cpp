#include "x86/engines/channels/slabs.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kPartElements = kTaskBytes / sizeof(float);
constexpr int64_t kMostParts = 512;
/// A center is the mean of the first 1/32 of a part, called the pilot. Whatever the data, that lies
/// within sqrt(31) standard deviations of the part's mean, which bounds the cancellation.
constexpr int64_t kPilotShare = 32;

}  // namespace

Slabs::Slabs(const ChannelNorm& norm, const Device& device, Arena& arena)
    : norm_(norm),
      device_(device),
      positions_(norm.batch_size() * norm.pixels),
      slabs_(norm.channels_last ? norm.batches() : norm.sets()),
      slab_width_(std::max<int64_t>(norm.channels_last ? norm.channels : norm.group_size, 1)) {
  repeat_ =
      norm.channels_last ? std::max<int64_t>(std::min(1024 / slab_width_, positions_ / 16), 1) : 1;
  row_ = repeat_ * norm.channels;
  const int64_t least =
      norm.channels_last ? std::max<int64_t>(kPartElements / slab_width_, 128) : kPartElements;
  part_ = ceil_div(std::max(least, ceil_div(positions_, kMostParts)), repeat_) * repeat_;
  parts_ = ceil_div(positions_, part_);
  partials_ = arena.take<Partial>(norm.batches() * parts_, norm.channels);
  coefficients_ = arena.take<float>(norm.batches() * row_, ChannelPass::kCoefficients);
  rows_ =
      arena.take<float>(norm.channels_last ? 3 * workers_for(device, slabs_ * parts_, 1) : 0, row_);
}

void Slabs::run(const Steps& steps) const {
  const auto measure = [&](const Piece& piece, int worker) {
    if (!steps.measures) return;
    norm_.channels_last ? measure_pixels(steps, piece, worker) : measure_planes(steps, piece);
  };
  if (parts_ <= 1 || slabs_ >= 4 * device_.info.threads) {
    const int64_t chunk = ceil_div(kPartElements, std::max<int64_t>(positions_ * slab_width_, 1));
    return parallel_work(device_, slabs_, chunk, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t slab = begin; slab < end; ++slab) {
        for (int64_t part = 0; part < parts_; ++part) measure(piece_of(slab, part), worker);
        settle(steps, slab);
        for (int64_t part = 0; part < parts_; ++part) write(steps.pass, piece_of(slab, part));
      }
      hwy::FlushStream();
    });
  }
  const int64_t pieces = slabs_ * parts_;
  parallel_work(device_, pieces, 1, [&](int worker, int64_t i, int64_t /*end*/) {
    measure(piece_of(i / parts_, i % parts_), worker);
  });
  for (int64_t slab = 0; slab < slabs_; ++slab) settle(steps, slab);
  // Backwards, since what was read last may still be in the cache.
  parallel_for(device_, pieces, 1, [&](int64_t /*begin*/, int64_t end) {
    write(steps.pass, piece_of((pieces - end) / parts_, (pieces - end) % parts_));
    hwy::FlushStream();
  });
}

void Slabs::set_coefficients(int64_t batch, int64_t channel,
                             const ChannelPass::Coefficients<float>& k) const {
  for (int which = 0; which < ChannelPass::kCoefficients; ++which) {
    for (int64_t i = channel; i < row_; i += norm_.channels)
      coefficients(batch, which)[i] = k[which];
  }
}

Slabs::Piece Slabs::piece_of(int64_t slab, int64_t part) const {
  return norm_.channels_last ? Piece{slab, 0, part}
                             : Piece{slab / norm_.groups, slab % norm_.groups, part};
}

float* Slabs::coefficients(int64_t batch, int which) const {
  return coefficients_ + (batch * ChannelPass::kCoefficients + which) * row_;
}

/// Calls `f` with the runs that hold the first `positions` of a piece. In planes they are those of
/// `channel` only. In channels-last they hold all channels, in rows of `repeat_` pixels.
void Slabs::for_each_runs(const Piece& piece, int64_t channel, int64_t positions,
                          FunctionRef<void(const ChannelPass::Runs&)> f) const {
  const int64_t pixels = norm_.pixels;
  const int64_t channels = norm_.channels;
  int64_t position = piece.batch * positions_ + piece.part * part_;
  if (norm_.channels_last) {
    const int64_t rows = positions / repeat_;
    f({position * channels, row_, rows, row_});
    return f({position * channels + rows * row_, positions % repeat_ * channels});
  }
  for (const int64_t end = position + positions; position < end;) {
    const int64_t pixel = position % pixels;
    const int64_t count = std::min(pixels - pixel, end - position);
    const int64_t repeats = count == pixels ? (end - position) / pixels : 1;
    f({(position / pixels * channels + channel) * pixels + pixel, count, repeats,
       channels * pixels});
    position += count * repeats;
  }
}

void Slabs::measure_planes(const Steps& steps, const Piece& piece) const {
  const int64_t positions = positions_in(piece.part);
  const std::optional<float> known = steps.center(piece.batch * norm_.groups + piece.group);
  for (int64_t i = 0; i < norm_.group_size; ++i) {
    const int64_t channel = piece.group * norm_.group_size + i;
    const auto sums_of = [&](int64_t count, float center) {
      SumPair sums;
      for_each_runs(piece, channel, count, [&](const ChannelPass::Runs& runs) {
        steps.pass.sum_along(runs, center, sums);
      });
      return sums.totals();
    };
    const int64_t pilot = ceil_div(positions, kPilotShare);
    const float center =
        known ? *known : static_cast<float>(sums_of(pilot, 0)[0] / static_cast<double>(pilot));
    const auto [first, second] = sums_of(positions, center);
    partial(piece.batch, piece.part, channel) = {first, second, center};
  }
}

void Slabs::measure_pixels(const Steps& steps, const Piece& piece, int worker) const {
  const int64_t channels = norm_.channels;
  if (channels == 0) return;
  float* const centers = rows_ + 3 * row_ * worker;
  float* const first = centers + row_;
  float* const second = first + row_;
  Partial* const results = &partial(piece.batch, piece.part, 0);
  const auto sum = [&](int64_t positions) {
    for (int64_t i = channels; i < row_; ++i) centers[i] = centers[i - channels];
    std::fill_n(first, 2 * row_, 0);
    for_each_runs(piece, 0, positions, [&](const ChannelPass::Runs& runs) {
      steps.pass.sum_across(runs, centers, first, second);
    });
    for (int64_t c = 0; c < channels; ++c) results[c] = {0, 0, centers[c]};
    for (int64_t i = 0; i < row_; i += channels) {
      for (int64_t c = 0; c < channels; ++c) {
        results[c].first += first[i + c];
        results[c].second += second[i + c];
      }
    }
  };

  const int64_t positions = positions_in(piece.part);
  bool known = true;
  for (int64_t group = 0; group < norm_.groups; ++group) {
    const std::optional<float> center = steps.center(piece.batch * norm_.groups + group);
    std::fill_n(centers + group * norm_.group_size, norm_.group_size, center.value_or(0));
    known = center.has_value();
  }
  if (!known) {
    const int64_t pilot = ceil_div(positions, kPilotShare);
    sum(pilot);
    for (int64_t c = 0; c < channels; ++c)
      centers[c] = static_cast<float>(results[c].first / static_cast<double>(pilot));
  }
  sum(positions);
}

void Slabs::settle(const Steps& steps, int64_t slab) const {
  const Piece piece = piece_of(slab, 0);
  for (int64_t i = 0; i < (norm_.channels_last ? norm_.groups : 1); ++i)
    steps.settle(piece.batch, piece.group + i);
}

void Slabs::write(const ChannelPass& pass, const Piece& piece) const {
  const int64_t positions = positions_in(piece.part);
  ChannelPass::Coefficients<const float*> arrays;
  for (int which = 0; which < ChannelPass::kCoefficients; ++which)
    arrays[which] = coefficients(piece.batch, which);
  if (norm_.channels_last) {
    return for_each_runs(piece, 0, positions,
                         [&](const ChannelPass::Runs& runs) { pass.write_across(runs, arrays); });
  }
  for (int64_t i = 0; i < norm_.group_size; ++i) {
    const int64_t channel = piece.group * norm_.group_size + i;
    ChannelPass::Coefficients<float> numbers;
    for (int which = 0; which < ChannelPass::kCoefficients; ++which)
      numbers[which] = arrays[which][channel];
    for_each_runs(piece, channel, positions,
                  [&](const ChannelPass::Runs& runs) { pass.write_along(runs, numbers); });
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
