#include "x86/engines/boxes/boxes.h"

#include "x86/simd/moves.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// A transposed tensor is read in runs of this many bytes.
constexpr int64_t kReadRun = 256;
/// From this many elements on, a row is worth a box of its own.
constexpr int64_t kLongRow = 1024;

/// Transposes a band of the rows of src at a time, and prefetches the next band. The rows are too
/// many and too short for the hardware to follow.
template <class U>
void transpose_from_memory(Grid<const U> src, int64_t rows, int64_t columns, Grid<U> dst) {
  constexpr int64_t kBand = std::max<int64_t>(kLine / sizeof(U), 16);
  for (int64_t c = 0; c < columns; c += kBand) {
    const int64_t first = std::min(c, columns - kBand);
    for (int64_t ahead = c + kBand; ahead < std::min(c + 2 * kBand, columns); ++ahead) {
      for (int64_t r = 0; r < rows; r += kLine / sizeof(U))
        prefetch(src.data + ahead * src.step + r);
    }
    transpose(src.data + first * src.step, src.step, kBand, rows, dst.data + first, dst.pitch);
  }
}

/// The innermost axis makes the columns of a matrix. Its rows are along the axis in which src is
/// contiguous, if that is another, or else along the next axis out.
template <class U>
void copy_space(const StridedPair& space, const U* src, U* dst, bool stream) {
  const int inner = space.dst.rank() - 1;
  const int finest = space.src.finest_axis();
  const bool transposes = finest != inner && space.src.strides[finest] == 1;
  const int down = transposes ? finest : inner - 1;
  const int64_t rows = down >= 0 ? space.dst.shape[down] : 1;
  const int64_t columns = space.dst.inner_extent();
  Grid<const U> from{src, down >= 0 ? space.src.strides[down] : 0, space.src.inner_stride()};
  Grid<U> to{dst, down >= 0 ? space.dst.strides[down] : 0, space.dst.inner_stride()};
  const bool is_scattered = transposes && to.step == 1 && columns > kLine && from.step > rows &&
                            rows * sizeof(U) <= 2 * kReadRun;

  StridedPair matrices;
  for (int axis = 0; axis < inner; ++axis) {
    if (axis != down)
      matrices.push(space.dst.shape[axis], space.src.strides[axis], space.dst.strides[axis]);
  }
  Cursor in_src(matrices.src, 0);
  Cursor in_dst(matrices.dst, 0);
  for (int64_t i = 0; i < matrices.dst.size; ++i, in_src.advance(), in_dst.advance()) {
    from.data = src + in_src.offset();
    to.data = dst + in_dst.offset();
    is_scattered ? transpose_from_memory(from, rows, columns, to)
                 : copy_matrix(from, rows, columns, to, stream);
  }
}

}  // namespace

Boxes::Boxes(std::span<const TensorLayout* const> layouts)
    : tensors_(static_cast<int>(layouts.size())) {
  merge_axes(layouts);
  std::fill_n(box_.begin(), rank_, 1);
  const int inner = rank_ - 1;
  const int64_t widest = *std::max_element(element_sizes_.begin(), element_sizes_.end());
  const int64_t most = kStagedBytes / widest;

  bool has_steps = strides_[0][inner] != 1;
  for (int tensor = 1; tensor < tensors_; ++tensor) {
    has_steps |= strides_[tensor][inner] != 0 && strides_[tensor][inner] != 1;
    // What is broadcast along its way is small, and stays in the cache whatever the order.
    const Dims axes = finest_first(tensor);
    if (axes.size() < 2 || axes[0] == inner || strides_[tensor][inner] == 0) continue;
    across_ = static_cast<int>(axes[0]);
    grow(0, kLine, most);
    grow(tensor, kReadRun / element_sizes_[tensor], most);
  }
  is_by_rows_ = !transposes() && !has_steps && shape_[inner] >= kLongRow;
  if (is_by_rows_) {
    box_size_ = box_[inner] = std::min(shape_[inner], kTaskBytes / 4 / widest);
  } else {
    grow(0, INT64_MAX, transposes() ? most : most / 4);
  }
  are_matrices_ = rank_ > 1 && !transposes() && !has_steps && !is_by_rows_ &&
                  box_size_ == shape_[inner] * box_[inner - 1];

  if (transposes()) order_.push_back(across_);
  for (int axis = inner; axis >= 0; --axis) {
    if (axis != across_) order_.push_back(axis);
    count_ *= ceil_div(shape_[axis], box_[axis]);
  }
}

void Boxes::merge_axes(std::span<const TensorLayout* const> layouts) {
  const TensorLayout& first = *layouts[0];
  for (int tensor = 0; tensor < tensors_; ++tensor)
    element_sizes_[tensor] = layouts[tensor] != nullptr ? layouts[tensor]->element_size() : 1;
  for (const int64_t axis : first.axis_order()) {
    const int64_t extent = first.shape()[static_cast<int>(axis)];
    if (extent == 1) continue;
    bool merges = rank_ > 0;
    for (int tensor = 0; tensor < tensors_; ++tensor) {
      const TensorLayout* const layout = layouts[tensor];
      const int own =
          layout != nullptr ? static_cast<int>(axis) - first.rank() + layout->rank() : -1;
      int64_t& stride = strides_[tensor][rank_];
      stride = own >= 0 && layout->shape()[own] > 1 ? layout->strides()[own] : 0;
      merges = merges && Strided::continues(strides_[tensor][rank_ - 1], extent, stride);
    }
    if (!merges) {
      shape_[rank_++] = extent;
      continue;
    }
    shape_[rank_ - 1] *= extent;
    for (auto& strides : strides_) strides[rank_ - 1] = strides[rank_];
  }
  if (rank_ == 0) shape_[rank_++] = 1;
}

Dims Boxes::finest_first(int tensor) const {
  const auto size_of_step = [&](int64_t axis) { return std::abs(strides_[tensor][axis]); };
  Dims axes;
  for (int axis = rank_ - 1; axis >= 0; --axis) {
    if (size_of_step(axis) == 0) continue;
    axes.push_back(axis);
    for (int i = axes.size() - 1; i > 0 && size_of_step(axes[i]) < size_of_step(axes[i - 1]); --i)
      std::swap(axes[i], axes[i - 1]);
  }
  return axes;
}

void Boxes::grow(int tensor, int64_t run, int64_t most) {
  int64_t covered = 1;
  for (const int64_t axis : finest_first(tensor)) {
    const int64_t others = box_size_ / box_[axis];
    const int64_t room = most / others;
    int64_t extent = std::min(ceil_div(run, covered), room);
    // A little more than is wanted is better than leaving a sliver of the axis.
    if (shape_[axis] <= std::min(extent + extent / 2, room)) extent = shape_[axis];
    if (extent < shape_[axis] && extent > 16) extent = extent / 16 * 16;
    box_[axis] = std::max(box_[axis], extent);
    box_size_ = others * box_[axis];
    covered *= box_[axis];
    if (box_[axis] < shape_[axis] || covered >= run) return;
  }
}

bool Boxes::is_contiguous(int tensor) const {
  int64_t inside = 1;
  for (int axis = rank_ - 1; axis >= 0 && inside < box_size_; --axis) {
    if (box_[axis] > 1 && strides_[tensor][axis] != inside) return false;
    inside *= box_[axis];
    // The last box along this axis is shorter, which would leave gaps.
    if (shape_[axis] % box_[axis] != 0) break;
  }
  return inside == box_size_;
}

bool Boxes::is_uniform(int tensor) const {
  for (int axis = 0; axis < rank_; ++axis) {
    if (box_[axis] > 1 && strides_[tensor][axis] != 0) return false;
  }
  return true;
}

Boxes::Box::Box(const Boxes& boxes, int64_t number) : boxes_(boxes) {
  for (const int64_t axis : boxes.order_) {
    if (number == 0) break;
    const int64_t along = ceil_div(boxes.shape_[axis], boxes.box_[axis]);
    first_[axis] = number % along * boxes.box_[axis];
    number /= along;
  }
  locate();
}

void Boxes::Box::advance() {
  for (const int64_t axis : boxes_.order_) {
    if ((first_[axis] += extents_[axis]) < boxes_.shape_[axis]) break;
    first_[axis] = 0;
  }
  locate();
}

void Boxes::Box::locate() {
  size_ = 1;
  offsets_ = {};
  for (int axis = 0; axis < boxes_.rank_; ++axis) {
    size_ *= extents_[axis] = std::min(boxes_.box_[axis], boxes_.shape_[axis] - first_[axis]);
    for (int tensor = 0; tensor < boxes_.tensors_; ++tensor)
      offsets_[tensor] += first_[axis] * boxes_.strides_[tensor][axis];
  }
}

void Boxes::Box::copy(int from, const void* src, int to, void* dst, bool stream) const {
  StridedPair space;
  int64_t inside = size_;
  for (int axis = 0; axis < boxes_.rank_; ++axis) {
    if (extents_[axis] == 1) continue;
    inside /= extents_[axis];
    space.push(extents_[axis], from == kStage ? inside : boxes_.strides_[from][axis],
               to == kStage ? inside : boxes_.strides_[to][axis]);
  }
  visit_size(boxes_.element_sizes_[from == kStage ? to : from], [&]<class U>(U) {
    copy_space(space, static_cast<const U*>(src), static_cast<U*>(dst), stream);
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
