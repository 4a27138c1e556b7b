// The arithmetic of MoeRoute, written once for any V, and included as common/math/formulas-inl.h
// is. On x86, V holds a token in each lane. On a GPU it is a number, and a team of threads shares
// the experts of a token. The number of an expert is kept in a V too. A Token hides the difference:
//
//   void for_each_expert(f) const;           calls f(int64_t e, V logit) for this thread's experts
//   V sum(V) const, largest(V) const;        over the team
//   Choice<V> best(Choice<V>) const;         likewise

/// An expert, and the logit by which it ranks.
template <class V>
struct Choice {
  V logit, expert;

  TENON_FORMULA auto beats(const Choice& other) const {
    return other.logit < logit || (logit == other.logit && expert < other.expert);
  }

  /// Takes the place of this one in the lanes where `holds`.
  template <class Truth>
  TENON_FORMULA void take(Truth holds, const Choice& other) {
    logit = select(holds, other.logit, logit);
    expert = select(holds, other.expert, expert);
  }
};

/// Calls `take(j, expert)` for the k best experts, in order. Each round finds the best of those
/// that the last choice beats, so nothing has to be marked or moved.
template <class V, class Token, class Take>
TENON_FORMULA void choose_experts(const Routing& routing, const Token& token, const Take& take) {
  using W = Element<V>;
  const V infinity(neutral<W>(Reduction::min));
  Choice<V> last{infinity, V(-1)};
  for (int64_t j = 0; j < routing.k; ++j) {
    Choice<V> best{negate(infinity), infinity};
    token.for_each_expert([&](int64_t e, V logit) {
      const Choice<V> own{select(is_nan(logit), infinity, logit), V(static_cast<W>(e))};
      best.take(last.beats(own) && own.beats(best), own);
    });
    last = token.best(best);
    take(j, last.expert);
  }
}

/// The gates of a token whose experts have been chosen. `chosen(j)` gives each with its own logit.
template <class V, class Token, class Chosen>
class Gates {
 public:
  TENON_FORMULA Gates(const Routing& routing, const Token& token, const Chosen& chosen)
      : routing_(routing),
        token_(token),
        chosen_(chosen),
        largest_(neutral<Element<V>>(Reduction::max)),
        sum_(0) {
    if (routing.renormalize) {
      for (int64_t j = 0; j < routing.k; ++j) largest_ = maximum(largest_, chosen(j).logit);
      for (int64_t j = 0; j < routing.k; ++j) sum_ = sum_ + score(chosen(j).logit);
      if (!routing.is_softmax) sum_ = sum_ + V(Routing::kLeastSum);
    } else if (routing.is_softmax) {
      token.for_each_expert([&](int64_t /*e*/, V logit) { largest_ = maximum(largest_, logit); });
      largest_ = token.largest(largest_);
      token.for_each_expert([&](int64_t /*e*/, V logit) { sum_ = sum_ + score(logit); });
      sum_ = token.sum(sum_);
    } else {
      sum_ = V(1);
    }
  }

  TENON_FORMULA V operator[](int64_t j) const { return score(chosen_(j).logit) / sum_; }

  /// Calls `put(e, gradient)` for this thread's experts. `grad(j)` is that of a gate. A logit acts
  /// through its own gate, if it was chosen, and through the sum, if it is part of that.
  template <class Grad, class Put>
  TENON_FORMULA void differentiate(const Grad& grad, const Put& put) const {
    const bool sums_all = routing_.is_softmax && !routing_.renormalize;
    V of_sum(0);
    for (int64_t j = 0; j < routing_.k; ++j) of_sum = of_sum - grad(j) * (*this)[j];
    const V of_chosen = routing_.renormalize ? of_sum : V(0);
    token_.for_each_expert([&](int64_t e, V logit) {
      V of_score = sums_all ? of_sum : V(0);
      V takes_part(sums_all ? 1 : 0);
      for (int64_t j = 0; j < routing_.k; ++j) {
        const auto is_own = chosen_(j).expert == V(static_cast<Element<V>>(e));
        of_score = select(is_own, of_score + (grad(j) + of_chosen), of_score);
        takes_part = select(is_own, V(1), takes_part);
      }
      const V slope = routing_.is_softmax ? score(logit) : score(logit) * sigmoid(negate(logit));
      put(e, select(takes_part == V(0), V(0), of_score * slope / sum_));
    });
  }

 private:
  TENON_FORMULA V score(V logit) const {
    return routing_.is_softmax ? decay(logit - largest_) : sigmoid(logit);
  }

  const Routing& routing_;
  const Token& token_;
  const Chosen& chosen_;
  V largest_, sum_;
};
