// The linear and the cubic filter, written once for any V: a number, or a vector of them. It is
// included as formulas-inl.h is, and needs the same primitives.
//
// Pixel i has its centre at i. A point at i + t, where t is from 0 to 1, is interpolated from the
// pixels i and i + 1, or with the cubic from i - 1 to i + 2. A filter gives a pixel's weight from
// its distance to the point. A slope is the derivative of a weight by t.
//
// The cubic is Keys'. Its coefficient `a` is its slope at a distance of 1: -0.75 in PyTorch and
// OpenCV, and -0.5 in Pillow.

template <class V>
TENON_FORMULA V linear_filter(V distance) {
  return at_least(V(1) - abs(distance), V(0));
}

template <class V>
TENON_FORMULA std::array<V, 2> linear_weights(V t) {
  return {V(1) - t, t};
}

template <class V>
TENON_FORMULA std::array<V, 2> linear_slopes() {
  return {V(-1), V(1)};
}

/// The cubic at a distance from 0 to 1.
template <class V>
TENON_FORMULA V inner_cubic(V distance, V a) {
  return ((a + V(2)) * distance - (a + V(3))) * distance * distance + V(1);
}

/// The cubic at a distance of 1 + `beyond`, up to 2.
template <class V>
TENON_FORMULA V outer_cubic(V beyond, V a) {
  return a * beyond * (V(1) - beyond) * (V(1) - beyond);
}

template <class V>
TENON_FORMULA V cubic_filter(V distance, V a) {
  const V size = abs(distance);
  return select(size < V(1), inner_cubic(size, a), outer_cubic(at_most(size - V(1), V(1)), a));
}

template <class V>
TENON_FORMULA std::array<V, 4> cubic_weights(V t, V a) {
  const V rest = V(1) - t;
  return {outer_cubic(t, a), inner_cubic(t, a), inner_cubic(rest, a), outer_cubic(rest, a)};
}

template <class V>
TENON_FORMULA std::array<V, 4> cubic_slopes(V t, V a) {
  const V rest = V(1) - t;
  const V cubed = V(3) * (a + V(2));
  const V squared = V(2) * (a + V(3));
  return {a * rest * (V(1) - V(3) * t), (cubed * t - squared) * t, (squared - cubed * rest) * rest,
          a * t * (V(3) * rest - V(1))};
}
