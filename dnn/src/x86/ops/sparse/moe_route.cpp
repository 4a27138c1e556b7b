#include "common/ops/sparse/moe_route.h"

#include <numeric>

#include "x86/runtime/either_width.h"
#include "x86/simd/casts.h"
#include "x86/simd/index_range.h"
#include "x86/simd/math.h"

// A token has too few experts to keep a vector busy, and would spend its time on combining lanes.
// So the logits of as many tokens as a vector has lanes are transposed in the cache, and each lane
// routes one token, by the formulas of moe_route-inl.h. A counting sort then orders the choices.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

#include "common/ops/sparse/moe_route-inl.h"

/// Some tokens, one in each lane, and a worker's memory for them.
template <class W>
class TokenLanes {
 public:
  using V = Lanes<W>;

  static int64_t room_of(const Routing& routing) {
    return room_for((2 * routing.experts + 3 * routing.k) * kLanes<W>);
  }

  TokenLanes(const Routing& routing, const ConstTensorND& logits, int64_t first, W* room)
      : routing_(routing),
        first_(first),
        count_(std::min(kLanes<W>, routing.tokens - first)),
        staged_(room),
        logits_(staged_ + routing.experts * kLanes<W>),
        experts_(logits_ + routing.experts * kLanes<W>),
        chosen_logits_(experts_ + routing.k * kLanes<W>),
        gates_(chosen_logits_ + routing.k * kLanes<W>) {
    if (count_ < kLanes<W>) std::fill_n(room, room_of(routing), 0);
    read(logits, routing.experts, logits_);
  }

  template <class F>
  HWY_INLINE void for_each_expert(const F& f) const {
    for (int64_t e = 0; e < routing_.experts; ++e) f(e, load(logits_, Whole{e * kLanes<W>}));
  }
  // No other thread shares these tokens.
  HWY_INLINE static V sum(V x) { return x; }
  HWY_INLINE static V largest(V x) { return x; }
  HWY_INLINE static Choice<V> best(Choice<V> x) { return x; }

  HWY_INLINE Choice<V> operator()(int64_t j) const {
    return {load(chosen_logits_, Whole{j * kLanes<W>}), load(experts_, Whole{j * kLanes<W>})};
  }

  HWY_FLATTEN void run(const Call<MoeRoute>& call) const {
    choose_experts<V>(routing_, *this,
                      [&](int64_t j, V expert) { store(experts_, Whole{j * kLanes<W>}, expert); });
    look_up_logits();
    const Gates<V, TokenLanes, TokenLanes> gates(routing_, *this, *this);
    for (int64_t j = 0; j < routing_.k; ++j) store(gates_, Whole{j * kLanes<W>}, gates[j]);
    write(gates_, routing_.k, call.out.gates);
    write(experts_, routing_.k, call.out.experts);
  }

  HWY_FLATTEN void run(const Call<MoeRouteBackward>& call) const {
    read(call.in.experts, routing_.k, experts_);
    read(call.in.grad_gates, routing_.k, gates_);
    look_up_logits();
    const Gates<V, TokenLanes, TokenLanes> gates(routing_, *this, *this);
    gates.differentiate(
        [&](int64_t j) { return load(gates_, Whole{j * kLanes<W>}); },
        [&](int64_t e, V gradient) { store(logits_, Whole{e * kLanes<W>}, gradient); });
    write(logits_, routing_.experts, call.out.grad_logits);
  }

 private:
  void read(const ConstTensorND& tensor, int64_t width, W* turned) const {
    transpose_words(view_run(run_of(tensor).at(first_ * width), count_ * width, staged_), width,
                    count_, width, turned, kLanes<W>);
  }

  void write(const W* turned, int64_t width, const TensorND& tensor) const {
    transpose_words(turned, kLanes<W>, width, count_, staged_, width);
    store_run(staged_, count_ * width, run_of(tensor).at(first_ * width), /*stream=*/false);
  }

  void look_up_logits() const {
    for (int64_t i = 0; i < routing_.k * kLanes<W>; ++i)
      chosen_logits_[i] = logits_[static_cast<int64_t>(experts_[i]) * kLanes<W> + i % kLanes<W>];
  }

  const Routing& routing_;
  int64_t first_, count_;
  // All but the first have a vector for each expert, or for each choice.
  W *staged_, *logits_, *experts_, *chosen_logits_, *gates_;
};

template <class W>
class Router {
 public:
  Router(const Routing& routing, const Device& device, Arena& arena)
      : chunk_(
            std::max<int64_t>(kTaskBytes / 8 / (routing.experts * (routing.k + 4)) / kLanes<W>, 1) *
            kLanes<W>),
        room_(TokenLanes<W>::room_of(routing)),
        rooms_(arena.take<W>(workers_for(device, routing.tokens, chunk_), room_)) {}

  template <class Op>
  void run(const Call<Op>& call) const {
    parallel_work(
        call.device, call.problem.tokens, chunk_, [&](int worker, int64_t begin, int64_t end) {
          for (int64_t first = begin; first < end; first += kLanes<W>)
            TokenLanes<W>(call.problem, call.in.logits, first, rooms_ + worker * room_).run(call);
        });
  }

 private:
  int64_t chunk_, room_;
  W* rooms_;
};

/// offsets[e + 1] is first the count of expert e, then its first place, and at last its end.
void sort_by_expert(const Routing& routing, const OutputsOf<MoeRoute>& out) {
  const int64_t* const experts = out.experts.as<int64_t>();
  int64_t* const places = out.places.as<int64_t>();
  int64_t* const tokens = out.tokens.as<int64_t>();
  int64_t* const next = out.offsets.as<int64_t>() + 1;
  const int64_t k = routing.k;
  std::fill(next - 1, next + routing.experts, 0);
  for (int64_t i = 0, choices = routing.tokens * k; i < choices; ++i) ++next[experts[i]];
  std::exclusive_scan(next, next + routing.experts, next, int64_t{0});
  for (int64_t token = 0, i = 0; token < routing.tokens; ++token) {
    for (int64_t j = 0; j < k; ++j, ++i) tokens[places[i] = next[experts[i]]++] = token;
  }
}

void moe_route(const Call<MoeRoute>& call) {
  call.scratch<EitherWidth<Router>>().run(call);
  sort_by_expert(call.problem, call.out);
}

void moe_route_backward(const Call<MoeRouteBackward>& call) {
  check_positions(call.device, call.problem.rule, call.in.experts,
                  [&] { clear(call.device, call.out.grad_logits); });
  call.scratch<EitherWidth<Router>>().run(call);
}

template <class Op, void (*kRun)(const Call<Op>&)>
constexpr Kernel<Op> kRoutingKernels[] = {
    {"x86.token_lanes", kRoutingPacking, nullptr, reserve<EitherWidth<Router>>, kRun}};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<MoeRoute> kernel_table<MoeRoute, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRoutingKernels<MoeRoute, x86::simd::moe_route>;
}

template <>
KernelTable<MoeRouteBackward> kernel_table<MoeRouteBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRoutingKernels<MoeRouteBackward, x86::simd::moe_route_backward>;
}

}  // namespace tenon::detail
