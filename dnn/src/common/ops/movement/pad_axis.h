#pragma once

#include "common/math/arithmetic.h"
#include "tenon/ops/pad.h"

// Which element of src each position of a padded axis holds, and which positions hold each element.

namespace tenon::detail {

/// Positions are counted in I, which must hold four times both extents.
template <class I>
struct BasicPadAxis {
  using Mode = Pad::Mode;
  static constexpr I kNone = -1;

  I extent = 1, before = 0, padded = 1;
  Mode mode = Mode::constant;
  /// The elements that the pattern is made of are low..high-1.
  I low = 0, high = 1;
  /// The distance after which it repeats, and the first position that holds element `low`.
  I period = 1, phase = 0;

  BasicPadAxis() = default;
  BasicPadAxis(Mode given, I its_extent, I its_before, I after)
      : extent(its_extent),
        before(its_before),
        padded(extent + before + after),
        mode(before <= 0 && after <= 0               ? Mode::constant
             : given == Mode::reflect && extent == 1 ? Mode::replicate
                                                     : given),
        high(extent) {
    if (mode == Mode::circular) {
      low = std::max<I>(-before, 0);
      high += std::min<I>(after, 0);
      period = high - low;
    } else if (mode == Mode::reflect) {
      period = 2 * (extent - 1);
    }
    phase = ((before + low) % period + period) % period;
  }

  TENON_HOST_DEVICE I after() const { return padded - extent - before; }

  /// The element at a position, or kNone for the constant.
  TENON_HOST_DEVICE I source(I position) const {
    const I element = position - before;
    if (element >= low && element < high) return element;
    if (mode == Mode::constant) return kNone;
    if (mode == Mode::replicate) return element < 0 ? 0 : extent - 1;
    const I turn = place_in_period(position);
    return turn < extent ? low + turn : period - turn;
  }

  /// Neighbouring positions, which hold `source`, `source + step` and so on. The step is 0 for the
  /// constant.
  struct Stretch {
    I count, source, step;
  };

  /// The stretch that starts at a position. It may run past the last one.
  TENON_HOST_DEVICE Stretch stretch_at(I position) const {
    const I element = position - before;
    const I first = source(position);
    if (element >= low && element < high) return {high - element, first, 1};
    if (mode == Mode::constant || mode == Mode::replicate)
      return {element < 0 ? -element : padded - position, first, 0};
    const bool falls = mode == Mode::reflect && place_in_period(position) >= extent - 1;
    return falls ? Stretch{first, first, -1} : Stretch{high - first, first, 1};
  }

  /// The positions that hold one element, in rising order. The gaps between them alternate, since a
  /// reflection passes the element in both directions.
  struct Copies {
    I position, end, gap, two_gaps;

    TENON_HOST_DEVICE bool any() const { return position < end; }
    TENON_HOST_DEVICE void advance() {
      position += gap;
      gap = two_gaps - gap;
    }
  };

  TENON_HOST_DEVICE Copies copies_of(I element) const {
    if (element < low || element >= high) return {0, 0, 1, 2};
    if (mode == Mode::constant || mode == Mode::replicate) {
      const bool spreads = mode == Mode::replicate;
      const I begin = spreads && element == 0 ? 0 : element + before;
      const I end = spreads && element == extent - 1 ? padded : element + before + 1;
      return {std::max<I>(begin, 0), std::min(end, padded), 1, 2};
    }
    const I rising = within_period(phase + element - low - period);
    const I falling = mode == Mode::reflect ? within_period(phase - element) : rising;
    if (rising == falling) return {rising, padded, period, 2 * period};
    const I first = std::min(rising, falling);
    return {first, padded, std::max(rising, falling) - first, period};
  }

  /// How many elements from this one on have their copies side by side. It may say too few: it says
  /// 1 within a margin of each end, which holds all the elements that are repeated or cropped.
  TENON_HOST_DEVICE I copied_alike(I element) const {
    const I reach =
        std::max<I>(std::max(before, after()), 0) - std::min<I>(std::min(before, after()), 0);
    const I margin = reach == 0 ? 0 : reach + 1;
    return element < margin ? 1 : std::max<I>(extent - margin - element, 1);
  }

 private:
  /// For an offset from -period up to period.
  TENON_HOST_DEVICE I within_period(I offset) const {
    return offset < 0 ? offset + period : offset;
  }

  /// Only amounts that exceed the extent need the division.
  TENON_HOST_DEVICE I place_in_period(I position) const {
    const I offset = position - phase - period;
    return within_period(offset < -period  ? offset + period
                         : offset < period ? offset
                                           : offset % period);
  }
};

using PadAxis = BasicPadAxis<int64_t>;

}  // namespace tenon::detail
