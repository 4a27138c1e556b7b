#include "x86/engines/stencil/stencil.h"

#include "x86/engines/map/map.h"
#include "x86/engines/stencil/staging.h"
#include "x86/engines/tiles/partial_sums.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

const char* unsuited_to_stencil(const Convolving& problem) {
  const ConvolutionForm form(problem);
  const Shape& weight = form.weight().shape();
  if (problem.is_empty()) return "a tensor is empty";
  if (weight.size() > 4) return "the images have depth";
  const int64_t filters = weight[0] / form.sliding.groups;
  if (weight[1] > 8 || filters > 8) return "a group has over 8 channels";
  // These keep a piece within the cache.
  int64_t span = 1;
  for (int axis = 0; axis < 2; ++axis) {
    if (form.sliding.stride[axis] > 8) return "a stride is over 8";
    span *= std::min<int64_t>((weight[2 + axis] - 1) * form.sliding.dilation[axis] + 1, 1 << 20);
  }
  return span * std::max(weight[1], filters) > 8192 ? "the window spans too much" : nullptr;
}

template <class W>
Stencil<W>::Stencil(const Convolving& problem, const Device& device, Arena& arena)
    : problem_(problem),
      device_(device),
      plan_(problem, kLanes<W>),
      handover_(problem, plan_.whole, arena) {
  const bool is_filter = plan_.direction == Direction::filter;
  if (is_filter) {
    // Across, all the blocks read the same pixels, so a part should stay in the last cache.
    const int64_t for_cache =
        plan_.lanes == StencilLanes::channels ? plan_.src().span_bytes() >> 21 : 0;
    part_ = ceil_div(plan_.pieces(), std::max(ceil_div(32, plan_.blocks), for_cache));
  }
  parts_ = ceil_div(plan_.pieces(), part_);
  const int64_t work =
      work_of({part_, plan_.output_room, plan_.is_across() ? 1 : plan_.written_together,
               4 + plan_.taps() / 4, sizeof(W)});
  chunk_ = even_chunk(device, parts_ * plan_.blocks, work);
  staged_ = PieceStaging<W>::room_for_plan(plan_);
  room_ = staged_ + room_for((members_of(0) * plan_.taps() + 1) * kLanes<W>);
  chains_ = arena.take<Chain>(plan_.taps());
  weights_ = arena.take<int64_t>(plan_.taps());
  starts_ = arena.take<StencilPlan::Start>(plan_.phases() + 1);
  spare_ = arena.take<StencilPlan::SpareTap>(plan_.taps());
  rooms_ = arena.take<W>(std::min<int64_t>(device.info.threads, parts_ * plan_.blocks), room_);
  partials_ = arena.take<W>(is_filter ? parts_ : 0, plan_.weight().numel());
}

template <class W>
int64_t Stencil<W>::members_of(int64_t block) const {
  if (!plan_.is_across()) return plan_.written_together;
  return ceil_div(std::min(plan_.block_lanes, plan_.sliding.groups - block * plan_.block_lanes),
                  kLanes<W>);
}

template <class W>
int64_t Stencil<W>::channel_of(int64_t block, int64_t member) const {
  return plan_.is_across() ? block * plan_.block_lanes + member * kLanes<W>
                           : block * plan_.written_together + member;
}

template <class W>
HWY_FLATTEN void Stencil<W>::convolve(const VendorPointers& tensors, int64_t begin, int64_t end,
                                      W* room) const {
  const bool is_across = plan_.is_across();
  const int64_t taps = plan_.taps();
  const TensorLayout& layout = plan_.whole.result;
  const StencilResult result{
      {tensors.result, layout.dtype()},
      tensors.addend,
      plan_.whole.applies_relu,
      should_stream(layout.span_bytes()) && tensors.addend != tensors.result};
  PieceStaging<W> staging(plan_, room);
  W* const weights = room + staged_;
  W* const bias = weights + taps * kLanes<W>;
  std::fill_n(bias, kLanes<W>, 0);
  // Planes are taken one after another, and the pixels of a channels-last piece through all blocks.
  const int64_t inner = is_across ? 1 : plan_.down.pieces * plan_.along.pieces;
  const auto piece_of = [&](int64_t task) {
    return plan_.piece(task / inner / plan_.blocks * inner + task % inner,
                       task / inner % plan_.blocks);
  };
  for (StencilPiece next = piece_of(begin); begin < end;) {
    const StencilPiece piece = next;
    if (++begin < end) next = piece_of(begin);
    PiecePrefetcher inputs = prefetcher_of_inputs(plan_, {tensors.left, problem_.dtype()}, next);
    PiecePrefetcher outputs;
    if (!result.streams || result.addend != nullptr)
      outputs = prefetcher_of_outputs(
          plan_, {result.addend != nullptr ? result.addend : tensors.result, layout.dtype()},
          piece);
    staging.load_inputs({tensors.left, problem_.dtype()}, piece);
    for (int64_t member = 0, members = members_of(piece.block); member < members; ++member) {
      const int64_t channel = channel_of(piece.block, member);
      const W* const own = static_cast<const W*>(tensors.right) + plan_.first_weight(channel);
      const int64_t lanes = is_across ? std::min(kLanes<W>, plan_.sliding.groups - channel) : 1;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const W* const weight = own + weights_[tap];
        store(weights, Whole{tap * kLanes<W>},
              !is_across           ? Lanes<W>(*weight)
              : lanes == kLanes<W> ? load(weight, Whole{0})
                                   : load(weight, Part{0, lanes}));
      }
      if (tensors.bias != nullptr) {
        load_run(run_of(*problem_.bias, is_across ? 1 : 0).at(channel),
                 is_across ? lanes : kLanes<W>, bias);
      }
      for (int64_t phase = 0; phase < plan_.phases(); ++phase) {
        plan_.for_each_line(
            piece, phase, staging.inputs + (is_across ? member * plan_.input_plane : 0),
            staging.outputs + (is_across ? member * kLanes<W> : 0), [&](const OutputLine<W>& line) {
              inputs.step();
              outputs.step();
              convolve_line(chains_of(phase), weights + starts_[phase].tap * kLanes<W>, bias, line);
            });
      }
      if (!is_across || member + 1 == members) staging.store_outputs(result, piece, member);
    }
  }
  if (result.streams) hwy::FlushStream();
}

/// Adds the vectors of sums to the gradient, and clears them.
template <class W>
HWY_FLATTEN void Stencil<W>::add_sums(int64_t block, W* sums, W* gradient) const {
  for (int64_t member = 0; member < members_of(block); ++member) {
    const int64_t channel = channel_of(block, member);
    for (int64_t tap = 0; tap < plan_.taps(); ++tap, sums += kLanes<W>) {
      W* const to = gradient + plan_.first_weight(channel) + weights_[tap];
      const Lanes<W> sum = load(sums, Whole{0});
      store(sums, Whole{0}, Lanes<W>());
      if (plan_.is_across()) {
        for_lanes<W>(std::min(kLanes<W>, plan_.sliding.groups - channel),
                     [&](auto at) { store(to, at, load(to, at) + sum); });
      } else {
        *to += sum_of_lanes(sum);
      }
    }
  }
}

template <class W>
void Stencil<W>::correlate(const VendorPointers& tensors, int64_t begin, int64_t end,
                           W* room) const {
  const bool is_across = plan_.is_across();
  PieceStaging<W> staging(plan_, room);
  W* const sums = room + staged_;
  std::fill(sums, room + room_, 0);
  for (int64_t task = begin; task < end; ++task) {
    const int64_t block = task % plan_.blocks;
    const int64_t part = task / plan_.blocks;
    const int64_t last = std::min(plan_.pieces(), (part + 1) * part_) - 1;
    for (int64_t number = part * part_, terms = 0; number <= last; ++number) {
      const StencilPiece piece = plan_.piece(number, block);
      const StencilPiece next =
          number < last || task + 1 == end
              ? plan_.piece(std::min(number + 1, last), block)
              : plan_.piece((task + 1) / plan_.blocks * part_, (task + 1) % plan_.blocks);
      PiecePrefetcher inputs = prefetcher_of_inputs(plan_, {tensors.right, problem_.dtype()}, next);
      PiecePrefetcher outputs =
          prefetcher_of_outputs(plan_, {tensors.left, problem_.dtype()}, next);
      staging.load_inputs({tensors.right, problem_.dtype()}, piece);
      for (int64_t member = 0; member < members_of(block); ++member) {
        if (!is_across || member == 0)
          staging.load_outputs({tensors.left, problem_.dtype()}, piece, member);
        plan_.for_each_line(
            piece, 0, staging.inputs + (is_across ? member * plan_.input_plane : 0),
            staging.outputs + (is_across ? member * kLanes<W> : 0), [&](const OutputLine<W>& line) {
              inputs.step();
              outputs.step();
              correlate_line(chains_of(0), sums + member * plan_.taps() * kLanes<W>, line);
            });
      }
      // Emptying the vectors now and then keeps rounding from building up in them.
      terms += piece.rows * piece.columns / (is_across ? 1 : kLanes<W>);
      if (terms < 256 && number < last) continue;
      add_sums(block, sums, partials_ + part * plan_.weight().numel());
      terms = 0;
    }
  }
}

template <class W>
void Stencil<W>::run() const {
  handover_.run(device_, map, [&] {
    const VendorPointers tensors = handover_.pointers();
    const bool is_filter = plan_.direction == Direction::filter;
    const int64_t size = plan_.weight().numel();
    plan_.list_chains(chains_, weights_, starts_, spare_);
    if (is_filter) std::fill_n(partials_, parts_ * size, 0);
    parallel_work(
        device_, parts_ * plan_.blocks, chunk_, [&](int worker, int64_t begin, int64_t end) {
          W* const room = rooms_ + worker * room_;
          is_filter ? correlate(tensors, begin, end, room) : convolve(tensors, begin, end, room);
        });
    if (is_filter) add_parts(device_, partials_, parts_, size, static_cast<W*>(tensors.result));
  });
}

template class Stencil<float>;
template class Stencil<double>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
