#include "drivers/spec.h"

namespace tenon::test::indexing_one_hot {
namespace {

/// What the cases of both operators are made of.
struct Pick {
  Shape shape;
  int axis;
  Bounds bounds = Bounds::wrap;
  std::vector<DType> dtypes{};

  int position() const { return axis < 0 ? axis + shape.size() : axis; }
  std::string name() const { return to_string(shape) + " on axis " + std::to_string(axis); }
  Shape picked() const { return shape.with(position(), 1); }

  Input index() const {
    const int64_t n = shape[position()];
    const Shape others = shape.without(position());
    if (bounds == Bounds::skip) return indices(others, -2, n + 1);
    return indices(others, bounds == Bounds::wrap ? -n : 0, n - 1);
  }
};

Case<IndexingOneHot> get_case(const Pick& pick) {
  return {pick.name(), {pick.axis, pick.bounds}, {data(pick.shape), pick.index()}, pick.dtypes};
}

Case<IndexingSetOneHot> set_case(const Pick& pick) {
  return {pick.name(),
          {pick.axis, pick.bounds},
          {data(pick.shape), pick.index(), data(pick.picked())},
          pick.dtypes};
}

template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Pick&)) {
  std::vector<Pick> picks = {
      {{5}, 0},
      {{0, 5}, 1},
      {{3, 0}, 1, Bounds::skip},
      {{333, 10}, -1, Bounds::strict},
      {{10, 333}, 0, Bounds::skip},
      {{4, 21, 9, 7}, 1},
      {{2, 3, 2, 3, 2, 3, 2, 3}, 4},
      {{70, 3, 300}, 1, Bounds::wrap, kEachSize},
      // A streamed copy: of small planes, of long rows in strips, and of neither.
      {{16700, 21, 3}, 1, Bounds::skip, {DType::f64}},
      {{3, 86, 4099}, 1, Bounds::skip, {DType::f64}},
      {{1100, 1000}, 1, Bounds::wrap, {DType::f64}},
  };
  for (int axis = 0; axis < 3; ++axis) {
    picks.push_back({Shape{1, 1, 1}.with(axis, kPastGridLimit), 1, Bounds::wrap, {DType::f32}});
  }
  std::vector<Case<Op>> all(picks.size());
  std::transform(picks.begin(), picks.end(), all.begin(), make);
  return all;
}

Pick random_pick(Generator& random) {
  Pick pick{random_shape(random, 1, 6), 0, static_cast<Bounds>(random.between(0, 2))};
  pick.axis = static_cast<int>(random.between(-pick.shape.size(), pick.shape.size() - 1));
  if (pick.shape[pick.position()] == 0) pick.bounds = Bounds::skip;
  return pick;
}

void picks_what_was_set(const Handle& handle, Generator& random) {
  const Pick pick = random_pick(random);
  if (pick.bounds == Bounds::skip) return;
  const HostTensor index = pick.index()(DType::f32, random);
  const HostTensor table = any_bits().make(pick.shape, DType::f32, random);
  const HostTensor sub = any_bits().make(pick.picked(), DType::f32, random);
  const HostTensor updated = run(handle, IndexingSetOneHot{pick.axis}, {table, index, sub}).dst;
  expect_same("dst", run(handle, IndexingOneHot{pick.axis}, {updated, index}).dst, sub);
}

void setting_what_was_picked_changes_nothing(const Handle& handle, Generator& random) {
  const Pick pick = random_pick(random);
  const HostTensor index = pick.index()(DType::f32, random);
  const HostTensor table = any_bits().make(pick.shape, DType::bf16, random);
  const HostTensor sub = run(handle, IndexingOneHot{pick.axis, pick.bounds}, {table, index}).dst;
  expect_same("dst",
              run(handle, IndexingSetOneHot{pick.axis, pick.bounds}, {table, index, sub}).dst,
              table);
}

void set_is_the_gradient(const Handle& handle, Generator& random) {
  const Pick pick{{2, 4, 3}, static_cast<int>(random.between(0, 2))};
  const HostTensor index = pick.index()(DType::f64, random);
  check_gradient(
      uniform(-2, 2).make(pick.shape, DType::f64, random),
      [&](const HostTensor& x) {
        return run(handle, IndexingOneHot{pick.axis}, {x, index}).dst;
      },
      [&](const HostTensor& grad) {
        return run(handle, IndexingSetOneHot{pick.axis},
                   {zeros(pick.shape, DType::f64), index, grad})
            .dst;
      },
      random);
}

const HostTensor kScores = f32({2, 3}, {1, 9, 3, 8, 2, 4});
const HostTensor kSub = f32({2, 1}, {-1, -2});

/// Good but for two values, late enough to be another thread's.
HostTensor late_bad_index() {
  HostTensor index({40000}, DType::i64);
  index.set(35001, -3);
  index.set(39999, 2);
  return index;
}

const bool kGetRegistered = register_spec<IndexingOneHot>({
    .cases = cases(get_case),
    .generate = [](Generator& random) { return get_case(random_pick(random)); },
    .answers =
        {{"last axis", {}, {kScores, i64({2}, {2, 0})}, {f32({2, 1}, {3, 8})}},
         {"first axis", {.axis = 0}, {kScores, i32({3}, {1, 0, -1})}, {f32({1, 3}, {8, 9, 4})}},
         {"rank 1", {}, {f32({3}, {5, 6, 7}), i64({}, {1})}, {f32({1}, {6})}},
         {"empty", {}, {zeros({0, 5}), i64({0}, {})}, {zeros({0, 1})}}},
    .layout_errors = {{{.axis = -3},
                       {kScores, i64({2}, {2, 0})},
                       "axis -3 is out of range for src f32[2,3]"},
                      {{}, {zeros({}), i64({}, {0})}, "axis -1 is out of range for src f32[]"},
                      {{}, {kScores, zeros({2}, DType::u8)}, "index u8[2] must be i32 or i64"},
                      {{},
                       {kScores, i64({2, 1}, {2, 0})},
                       "index i64[2,1] must have shape [2]: that of src f32[2,3] without axis 1"}},
    .index_errors = {{{},
                      {kScores, i64({2}, {3, -4})},
                      "index[0] = 3 is out of range for axis 1 of src f32[2,3]"},
                     {{},
                      {zeros({3}), i32({}, {3})},
                      "index = 3 is out of range for axis 0 of src f32[3]"},
                     {{},
                      {iota({40000, 2}), late_bad_index()},
                      "index[35001] = -3 is out of range for axis 1 of src f32[40000,2]"}},
    .laws = {{"it picks what was set", picks_what_was_set}},
    .gradients = {{"IndexingSetOneHot into zeros", set_is_the_gradient}},
});

const bool kSetRegistered = register_spec<IndexingSetOneHot>({
    .cases = cases(set_case),
    .generate = [](Generator& random) { return set_case(random_pick(random)); },
    .answers =
        {{"last axis", {}, {kScores, i64({2}, {-1, 0}), kSub}, {f32({2, 3}, {1, 9, -1, -2, 2, 4})}},
         {"skipped",
          {.bounds = Bounds::skip},
          {kScores, i64({2}, {-1, 1}), kSub},
          {f32({2, 3}, {1, 9, 3, 8, -2, 4})}}},
    .layout_errors = {{{.axis = 2},
                       {kScores, i64({2}, {0, 0}), kSub},
                       "axis 2 is out of range for data f32[2,3]"},
                      {{},
                       {kScores, i64({2}, {0, 0}), zeros({2})},
                       "sub f32[2] must be f32[2,1]: data f32[2,3] with extent 1 on axis -1"},
                      {{},
                       {kScores, i64({2}, {0, 0}), zeros({2, 1}, DType::f64)},
                       "sub f64[2,1] must be f32[2,1]: data f32[2,3] with extent 1 on axis -1"}},
    .index_errors = {{{},
                      {kScores, i64({2}, {1, 3}), kSub},
                      "index[1] = 3 is out of range for axis 1 of data f32[2,3]"},
                     {{.bounds = Bounds::strict},
                      {kScores, i32({2}, {1, -1}), kSub},
                      "index[1] = -1 is out of range for axis 1 of data f32[2,3]"},
                     {{},
                      {zeros({20, 0}), zeros({20}, DType::i32), zeros({20, 1})},
                      "index[0] = 0 is out of range for axis 1 of data f32[20,0]"},
                     {{},
                      {iota({40000, 2}), late_bad_index(), zeros({40000, 1})},
                      "index[35001] = -3 is out of range for axis 1 of data f32[40000,2]"}},
    .laws = {{"setting what was picked changes nothing", setting_what_was_picked_changes_nothing}},
});

}  // namespace
}  // namespace tenon::test::indexing_one_hot
