// From the coordinates of a point to its taps, and back for the gradient, written once for any V: a
// number, or a vector of them. It is included after interpolation-inl.h, and needs two more
// primitives: `pixel_below` rounds down, and `pixel_nearest` rounds to nearest even.
//
// Pixels are counted in V until they are known to lie inside the image, so no coordinate can
// overflow an integer.

/// The kSide pixels along one axis from which a point is interpolated.
template <class V, int kSide>
struct AxisTaps {
  std::array<V, kSide> pixels;  ///< -1 in a padding of zeros.
  std::array<V, kSide> weights;
  std::array<V, kSide> slopes;  ///< By the coordinate as it was given.
};

/// A position in pixels, and its derivative by the coordinate.
template <class V>
struct PixelPosition {
  V at, rate;
};

template <class V>
TENON_FORMULA V clamped(V x, V lowest, V highest) {
  return at_most(at_least(x, lowest), highest);
}

template <class V>
TENON_FORMULA PixelPosition<V> position_of(const AxisRule<Element<V>>& rule, V coordinate) {
  // Out there every number is a multiple of 4, and so a whole number of periods of a reflection.
  V c = clamped(coordinate, V(-0x1p60), V(0x1p60));
  V rate = V(rule.scale);
  if (rule.padding == GridSample::Padding::reflection) {
    c = c - V(4) * pixel_nearest(c * V(0.25));  // This step and the next are exact.
    const auto is_mirrored = V(1) < abs(c);
    c = select(is_mirrored, select(c < V(0), V(-2), V(2)) - c, c);
    rate = select(is_mirrored, V(-rule.scale), rate);
  }
  return {fma(c + V(rule.lead), V(rule.scale), V(rule.shift)), rate};
}

/// The pixel that stands for `pixel`, or -1. A NaN gives -1.
template <class V>
TENON_FORMULA V padded_pixel(const AxisRule<Element<V>>& rule, V pixel, bool may_stray) {
  if (may_stray && rule.padding == GridSample::Padding::reflection) {
    pixel = select(V(rule.last) < pixel, V(rule.high_mirror) - pixel, pixel);
    pixel = select(pixel < V(0), V(rule.low_mirror) - pixel, pixel);
  }
  if (may_stray && rule.padding != GridSample::Padding::zeros)
    pixel = clamped(pixel, V(0), V(rule.last));
  return select(V(0) <= pixel && pixel <= V(rule.last), pixel, V(-1));
}

/// A NaN coordinate has no pixels, and NaN for its weights and slopes.
template <int kSide, class V>
TENON_FORMULA AxisTaps<V, kSide> axis_taps(const AxisRule<Element<V>>& rule, V coordinate) {
  PixelPosition<V> position = position_of(rule, coordinate);
  // The cubic pads each of its taps. The other filters bring the point itself inside.
  if (kSide < 4 && rule.padding != GridSample::Padding::zeros) {
    const auto is_inside = V(0) < position.at && position.at < V(rule.last);
    position = {clamped(position.at, V(0), V(rule.last)), select(is_inside, position.rate, V(0))};
  }
  const V whole = kSide == 1 ? pixel_nearest(position.at) : pixel_below(position.at);
  const V t = position.at - whole;
  AxisTaps<V, kSide> taps;
  if constexpr (kSide == 1) {
    taps = {{}, {select(is_nan(t), t, V(1))}, {V(0)}};
  } else if constexpr (kSide == 2) {
    taps = {{}, linear_weights(t), linear_slopes<V>()};
  } else {
    taps = {{}, cubic_weights(t, V(-0.75)), cubic_slopes(t, V(-0.75))};
  }
  const V rate = select(is_nan(t), t, position.rate);
  for (int i = 0; i < kSide; ++i) {
    taps.pixels[i] = padded_pixel(rule, whole + V(kSide == 4 ? i - 1 : i), kSide == 4);
    taps.slopes[i] = taps.slopes[i] * rate;
  }
  return taps;
}

/// The gradients for a point's coordinates and for its factor.
template <class V>
struct PointGradient {
  V x, y, factor;
};

/// `dots` has the gradients for the weights of the taps, row by row.
template <class V, int kSide>
TENON_FORMULA PointGradient<V> point_gradient(const AxisTaps<V, kSide>& x,
                                              const AxisTaps<V, kSide>& y, const V* dots,
                                              V factor) {
  PointGradient<V> sums{V(0), V(0), V(0)};
  for (int j = 0; j < kSide; ++j) {
    V value = V(0);
    V slope = V(0);
    for (int i = 0; i < kSide; ++i) {
      value = fma(x.weights[i], dots[j * kSide + i], value);
      slope = fma(x.slopes[i], dots[j * kSide + i], slope);
    }
    sums = {fma(y.weights[j], slope, sums.x), fma(y.slopes[j], value, sums.y),
            fma(y.weights[j], value, sums.factor)};
  }
  return {sums.x * factor, sums.y * factor, sums.factor};
}
