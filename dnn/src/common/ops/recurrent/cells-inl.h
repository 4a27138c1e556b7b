// The cells of the recurrent layers, written once for any V: a number, or a vector of them. Like
// common/math/formulas-inl.h, and after it, this is included in the namespace that defines V's
// functions.
//
// A cell computes one step of one hidden unit. It is given two terms for each gate: one from src,
// and one from the hidden state. Apart from those it sees only its carry, which is the number that
// a unit passes to its own next step: c for Lstm, and h for Gru.

/// A number for each gate. Gru leaves the last unused.
template <class V>
using Gates = std::array<V, 4>;

/// What a step keeps for its gradient. The last is the carry that it started from.
template <class V>
using Saved = std::array<V, kSavedPerUnit>;

template <class V>
struct CellOutputs {
  V hidden, carry;
  Saved<V> saved;
};

template <class V>
struct CellGradients {
  Gates<V> of_src_terms, of_hidden_terms;
  V of_carry;
};

struct LstmCell {
  static constexpr int kGates = 4;
  /// Whether the carry is the hidden state itself.
  static constexpr bool kCarriesHidden = false;
  /// Whether the two terms of each gate are simply added, so that they have one gradient.
  static constexpr bool kAddsTerms = true;

  template <class V>
  TENON_FORMULA static CellOutputs<V> step(const Gates<V>& x, const Gates<V>& h, V carry) {
    const V input = sigmoid(x[0] + h[0]);
    const V forget = sigmoid(x[1] + h[1]);
    const V candidate = tanh(x[2] + h[2]);
    const V output = sigmoid(x[3] + h[3]);
    const V cell = forget * carry + input * candidate;
    return {output * tanh(cell), cell, {input, forget, candidate, output, carry}};
  }

  template <class V>
  TENON_FORMULA static CellGradients<V> gradients(const Saved<V>& saved, V of_hidden, V of_carry) {
    const auto& [input, forget, candidate, output, carry] = saved;
    const V one(1);
    const V squashed = tanh(forget * carry + input * candidate);
    const V of_cell = of_carry + of_hidden * output * (one - squashed) * (one + squashed);
    const Gates<V> of_terms = {of_cell * candidate * input * (one - input),
                               of_cell * carry * forget * (one - forget),
                               of_cell * input * (one - candidate) * (one + candidate),
                               of_hidden * squashed * output * (one - output)};
    return {of_terms, of_terms, of_cell * forget};
  }

  /// The hidden state from which a step started, so that the gradient need not read dst. `earlier`
  /// is what the step before it saved.
  template <class V>
  TENON_FORMULA static V hidden_before(const Saved<V>& saved, const Saved<V>& earlier) {
    return earlier[3] * tanh(saved.back());
  }
};

struct GruCell {
  static constexpr int kGates = 3;
  static constexpr bool kCarriesHidden = true;
  static constexpr bool kAddsTerms = false;

  template <class V>
  TENON_FORMULA static CellOutputs<V> step(const Gates<V>& x, const Gates<V>& h, V carry) {
    const V reset = sigmoid(x[0] + h[0]);
    const V update = sigmoid(x[1] + h[1]);
    const V candidate = tanh(x[2] + reset * h[2]);
    const V hidden = candidate + update * (carry - candidate);
    return {hidden, hidden, {reset, update, candidate, h[2], carry}};
  }

  template <class V>
  TENON_FORMULA static CellGradients<V> gradients(const Saved<V>& saved, V of_hidden, V of_carry) {
    const auto& [reset, update, candidate, hidden_term, carry] = saved;
    const V one(1);
    const V total = of_hidden + of_carry;
    const V of_candidate = total * (one - update) * (one - candidate) * (one + candidate);
    const V of_reset = of_candidate * hidden_term * reset * (one - reset);
    const V of_update = total * (carry - candidate) * update * (one - update);
    return {{of_reset, of_update, of_candidate},
            {of_reset, of_update, of_candidate * reset},
            total * update};
  }

  template <class V>
  TENON_FORMULA static V hidden_before(const Saved<V>& saved, const Saved<V>& /*earlier*/) {
    return saved.back();
  }
};

/// The cell of an operator or of its gradient.
template <class Op>
using CellOf = std::conditional_t<is_one_of<Op, Lstm, LstmBackward>, LstmCell, GruCell>;
