#include "common/ops/matmul/grouped_matrix_mul.h"
#include "x86/engines/thin/thin.h"
#include "x86/engines/tiles/pairs.h"
#include "x86/runtime/either_width.h"

// The blocks of all the groups (see engines/tiles/blocks.h) are the tasks of one parallel loop. So
// the threads share the work evenly however unequal the groups are, and meet only once.
//
// A group of a few rows, as when a model generates, is bound by reading its matrix. It takes the
// loops of engines/thin/thin.h, which read that where it lies.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Blocks for so many products of this size. The sizes of the groups are not known in advance, so
/// it takes a good many tasks to keep the threads even.
template <class Blocks>
Blocks blocks_for(Extents whole, int64_t products) {
  constexpr int64_t kFewestTasks = 32;
  Blocks blocks(whole);
  while (products > 0 && products * blocks.down() * blocks.across() < kFewestTasks &&
         blocks.shrink()) {
  }
  return blocks;
}

/// `Blocks` is a BlockMultiplier or a PairMultiplier.
template <class Blocks>
class GroupedProduct {
  using W = typename Blocks::Sum;

 public:
  GroupedProduct(const Grouping& problem, const Device& device, Arena& arena)
      : blocks_(blocks_for<Blocks>({problem.groups.rows, problem.depth, problem.columns}, 1)),
        across_(blocks_.across()),
        tasks_(problem.groups.rows == 0 ? 0 : problem.groups.stretches(blocks_.height()) * across_),
        chunk_(blocks_.chunk_for(problem.depth)),
        room_(blocks_.room() + room_for(kThinRows * std::min(problem.depth, kDeepestThin))),
        rooms_(arena.take<W>(workers_for(device, tasks_, chunk_), room_)) {}

  void run(const Call<GroupedMatrixMul>& call, const Segments& groups) const {
    const GroupMatrices<const void> weights(call.in.b);
    const GroupMatrices<const void> biases(call.in.bias);
    parallel_work(call.device, tasks_, chunk_, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const auto [group, number] = groups.stretch(task / across_, blocks_.height());
        const RowRange all = groups[group];
        const RowRange rows =
            all.stretch(number, share_of(all.size(), blocks_.height(), Blocks::kRowStep));
        if (rows.empty()) continue;
        const int64_t column = task % across_ * blocks_.width();
        ProductBlock block{
            .extents = {rows.size(), 0, std::min(blocks_.width(), call.problem.columns - column)},
            .left = first_matrix(call.in.a).from(rows.begin),
            .right = {},
            .output = first_matrix(call.out.dst).from(rows.begin, column)};
        if (!groups.is_margin(group)) {
          block.extents.depth = call.problem.depth;
          block.right = weights[group].from(0, column);
          block.bias = biases[group].from(0, column);
        }
        compute(block, rooms_ + worker * room_);
      }
    });
  }

 private:
  static constexpr int64_t kThinRows = 8, kDeepestThin = 1 << 15;

  void compute(const ProductBlock& block, W* room) const {
    const auto [rows, depth, columns] = block.extents;
    const bool has_run = block.right.row_stride == 1 || block.right.column_stride == 1;
    if (rows > kThinRows || depth < 16 || depth > kDeepestThin || !has_run)
      return blocks_.run(block, room);
    const Rows<W> left{room + blocks_.room(), depth};
    const Rows<W> sums = blocks_.sums_in(room);
    load_matrix(block.left, rows, depth, left);
    multiply_thin<W>({left.data, left.pitch, block.right, sums.data, sums.pitch}, block.extents);
    finish_block(block, sums);
  }

  Blocks blocks_;
  int64_t across_, tasks_, chunk_, room_;
  W* rooms_;
};

/// The gradient of the bias is that of one more row of the weight, whose input is always 1.
template <class Blocks>
class GroupedGradient {
  using W = typename Blocks::Sum;
  using Element = typename Blocks::Element;

 public:
  GroupedGradient(const Problem<GroupedMatrixMulBackwardWeight>& problem, const Device& device,
                  Arena& arena)
      : blocks_(blocks_for<Blocks>({problem.depth, problem.groups.rows, problem.columns},
                                   problem.groups.count)),
        down_(blocks_.down() + (problem.with_bias ? 1 : 0)),
        across_(blocks_.across()),
        tasks_(problem.groups.count * across_ * down_),
        chunk_(blocks_.chunk_for(problem.groups.rows / std::max<int64_t>(problem.groups.count, 1))),
        rooms_(arena.take<W>(workers_for(device, tasks_, chunk_), blocks_.room())) {}

  void run(const Call<GroupedMatrixMulBackwardWeight>& call, const Segments& groups) const {
    const auto one = cast<Element>(1.0F);
    const GroupMatrices<void> of_weights(call.out.grad_b);
    const GroupMatrices<void> of_biases(call.out.grad_bias);
    parallel_work(call.device, tasks_, chunk_, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t group = task / across_ / down_;
        const RowRange steps = groups[group];
        const int64_t row = task / across_ % down_ * blocks_.height();
        const int64_t column = task % across_ * blocks_.width();
        const bool of_bias = row >= call.problem.depth;
        blocks_.run(
            {.extents = {of_bias ? 1 : std::min(blocks_.height(), call.problem.depth - row),
                         steps.size(), std::min(blocks_.width(), call.problem.columns - column)},
             .left = of_bias ? ConstMatrix{{&one, dtype_of<Element>}}
                             : first_matrix(call.in.a).from(steps.begin, row).transposed(),
             .right = first_matrix(call.in.grad_dst).from(steps.begin, column),
             .output =
                 of_bias ? of_biases[group].from(0, column) : of_weights[group].from(row, column)},
            rooms_ + worker * blocks_.room());
      }
    });
  }

 private:
  Blocks blocks_;
  int64_t down_, across_, tasks_, chunk_;
  W* rooms_;
};

template <class Engine, class Op>
void run_groups(const Call<Op>& call) {
  call.problem.groups.run_checked(call.problem.rule, [&](const Segments& groups) {
    call.template scratch<Engine>().run(call, groups);
  });
}

template <class Op, class Engine>
constexpr Kernel<Op> grouped_kernel(std::string_view name,
                                    decltype(Kernel<Op>::declines) declines = nullptr,
                                    decltype(Kernel<Op>::yields) yields = nullptr) {
  return {name, {}, declines, reserve<Engine>, run_groups<Engine>, yields};
}

template <class Op, template <class> class Engine>
constexpr Kernel<Op> kGroupedKernels[] = {
    grouped_kernel<Op, Engine<PairMultiplier<PairUnit::amx>>>("x86.pairs.amx",
                                                              unless_pairs<PairUnit::amx>),
    grouped_kernel<Op, Engine<PairMultiplier<PairUnit::vectors>>>(
        "x86.pairs", unless_pairs<PairUnit::vectors>,
        [](const Problem<Op>& /*problem*/, const Device& /*device*/) {
          return !pair_vectors_are_fast();
        }),
    grouped_kernel<Op,
                   EitherEngine<Engine<BlockMultiplier<float>>, Engine<BlockMultiplier<double>>>>(
        "x86.tiles")};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<GroupedMatrixMul> kernel_table<GroupedMatrixMul, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kGroupedKernels<GroupedMatrixMul, x86::simd::GroupedProduct>;
}

template <>
KernelTable<GroupedMatrixMulBackwardWeight>
kernel_table<GroupedMatrixMulBackwardWeight, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kGroupedKernels<GroupedMatrixMulBackwardWeight, x86::simd::GroupedGradient>;
}

}  // namespace tenon::detail
