// The arithmetic of quantization, written once for any V, and included as
// common/math/formulas-inl.h is. The including file first defines `V nearest_level(V)`, which
// rounds to nearest even. Levels are held as floats.

/// What one element adds to each gradient.
template <class V>
struct QuantizerGradients {
  V src, scale, zero_point;
};

template <class V>
struct Quantizer {
  Levels levels;
  V scale, zero;  ///< The zero point has been through `settled_zero`.

  TENON_FORMULA static V settled_zero(const Levels& range, V zero_point) {
    return Quantizer{range, {}, {}}.clamped(nearest_level(zero_point));
  }

  TENON_FORMULA V quotient(V x) const {
    return levels.by_reciprocal ? x * (V(1) / scale) : x / scale;
  }
  TENON_FORMULA V unclamped(V x) const { return nearest_level(quotient(x)) + zero; }
  /// NaN stays NaN.
  TENON_FORMULA V clamped(V level) const {
    return at_most(at_least(level, V(levels.lowest)), V(levels.highest));
  }
  TENON_FORMULA auto is_in_range(V level) const { return clamped(level) == level; }

  TENON_FORMULA V quantize(V x) const {
    const V level = unclamped(x);
    return select(is_nan(level), zero, clamped(level));
  }
  TENON_FORMULA V dequantize(V level) const { return (level - zero) * scale; }

  TENON_FORMULA QuantizerGradients<V> gradients(V grad, V x) const {
    const V t = quotient(x);
    const V level = nearest_level(t) + zero;
    const auto passes = is_in_range(level);
    return {select(passes, grad, V(0)), grad * (clamped(level) - zero - select(passes, t, V(0))),
            select(passes, V(0), V(0) - grad * scale)};
  }
};
