#include "common/ops/convolution/deformed_columns.h"

#include "common/plans/spatial.h"

namespace tenon::detail {

// Their own files define these, and this may share a unit with one that includes define.h.
extern template struct Defined<MatrixMul>;
extern template struct Defined<Reduce>;

namespace {

/// `tensor` itself if it has this layout, or else room for a copy that has.
TensorND staged_as(const ConstTensorND& tensor, const TensorLayout& layout, Arena& arena) {
  if (!tensor.layout.is_equivalent(layout)) return arena.take(layout);
  return {const_cast<void*>(tensor.data), layout};
}

/// The size of the fewest pieces, of at most `most`, that cover `extent` evenly.
int64_t even_piece(int64_t extent, int64_t most) {
  return extent == 0 ? 0 : ceil_div(extent, ceil_div(extent, std::max<int64_t>(most, 1)));
}

/// A channels-last weight, or its gradient, as [groups, filters of a group, taps * channels].
TensorND grouped_filters(const Deforming& problem, const TensorND& weight) {
  const Shape shape = {problem.groups, problem.filters / problem.groups,
                       problem.taps() * problem.channels / problem.groups};
  return {weight.data, {shape, weight.layout.dtype()}};
}

}  // namespace

DeformedColumns::DeformedColumns(const Deforming& problem, const Device& device, Arena& arena,
                                 const Setting& setting)
    : problem_(problem), device_(device), setting_(setting), calls_(device) {
  // Each point also has its coordinates and its taps, which matter where channels are few.
  const int64_t per_point = std::max(problem.channels, 8 * problem.offset_groups);
  const int64_t rows =
      setting.chunk_elements / problem.origins.columns / problem.taps() / per_point;
  largest_ = {0, even_piece(problem.images, rows / problem.rows), 0,
              even_piece(problem.rows, rows)};
  take_buffers(arena);
  plan(arena);
}

void DeformedColumns::take_buffers(Arena& arena) {
  const InputsOf<DeformableConvolution>& in = problem_.in;
  const OutputsOf<DeformableConvolutionBackward>& grads = problem_.grads;
  const DType wide = wide_dtype(in.src.layout.dtype());
  const auto staged = [&](const ConstTensorND& tensor) {
    return staged_as(tensor, channels_last(tensor.layout.shape(), wide), arena);
  };
  src_ = staged(in.src);
  weight_ = staged(in.weight);
  if (in.bias) bias_ = staged(*in.bias);
  if (problem_.dst) dst_ = staged(*problem_.dst);
  if (problem_.grad_dst) grad_dst_ = staged(*problem_.grad_dst);
  if (grads.grad_src) grad_src_ = staged(*grads.grad_src);
  if (grads.grad_weight) grad_weight_ = staged(*grads.grad_weight);

  const TensorLayout columns({largest_.images, largest_.rows, problem_.origins.columns,
                              problem_.taps(), problem_.channels},
                             wide);
  columns_ = arena.take(columns).data;
  grouped_ = problem_.groups == 1 ? columns_ : arena.take(columns).data;
  const auto room_like = [&](const ConstTensorND& tensor) {
    return arena.take(buffer_for(nullptr, tensor, largest_).layout).data;
  };
  offset_ = room_like(in.offset);
  if (in.mask) mask_ = room_like(*in.mask);
  if (grads.grad_offset) grad_offset_ = room_like(in.offset);
  if (grads.grad_mask) grad_mask_ = room_like(*in.mask);
}

void DeformedColumns::plan(Arena& arena) {
  const auto plan_chunk = [&](const Chunk& chunk, bool is_first) {
    const Steps steps = steps_of(chunk, is_first);
    if (steps.product) calls_.plan(*steps.product);
    if (steps.grad_columns) calls_.plan(*steps.grad_columns);
    for (const std::optional<Sampling>* const job : {&steps.sampling, &steps.spreading}) {
      Arena measure;
      if (*job) setting_.sampler.reserve(**job, device_, measure);
      sampler_workspace_.size = std::max(sampler_workspace_.size, measure.bytes_needed());
    }
  };
  // The first chunk, the others, and the last, which may be smaller.
  plan_chunk(largest_, true);
  if (problem_.images > largest_.images || problem_.rows > largest_.rows) {
    plan_chunk(largest_, false);
    plan_chunk({0, problem_.images == 0 ? 0 : (problem_.images - 1) % largest_.images + 1, 0,
                (problem_.rows - 1) % largest_.rows + 1},
               false);
  }
  if (problem_.grads.grad_bias) calls_.plan(bias_sum());
  calls_.take_workspace(arena);
  sampler_workspace_.data = arena.take<std::byte>(static_cast<int64_t>(sampler_workspace_.size));
}

template <class Tensor>
Tensor DeformedColumns::part_of(const Tensor& tensor, const Chunk& chunk) {
  return tensor.slice(0, chunk.first_image, chunk.first_image + chunk.images)
      .slice(2, chunk.first_row, chunk.first_row + chunk.rows);
}

template <class Tensor>
Tensor DeformedColumns::points_of(const Tensor& tensor, const Chunk& chunk) const {
  const int64_t sets = problem_.offset_groups;
  return part_of(tensor, chunk)
      .reshape({chunk.images, sets, tensor.layout.shape()[1] / sets, chunk.rows,
                problem_.origins.columns})
      .permute({0, 1, 3, 4, 2});
}

TensorND DeformedColumns::buffer_for(void* buffer, const ConstTensorND& tensor,
                                     const Chunk& chunk) const {
  const int64_t sets = problem_.offset_groups;
  const Shape shape = {chunk.images, sets, chunk.rows, problem_.origins.columns,
                       tensor.layout.shape()[1] / sets};
  return {buffer, {shape, tensor.layout.dtype()}};
}

Sampling DeformedColumns::sampling_of(const Chunk& chunk) const {
  Sampling job = problem_.sampling(chunk.images, chunk.first_row, chunk.rows);
  job.image = src_.slice(0, chunk.first_image, chunk.first_image + chunk.images);
  job.coordinates = buffer_for(offset_, problem_.in.offset, chunk);
  if (problem_.in.mask) job.factors = buffer_for(mask_, *problem_.in.mask, chunk);
  return job;
}

TensorND DeformedColumns::by_groups(const TensorND& staged, const Chunk& chunk) const {
  const int64_t pixels = chunk.images * chunk.rows * problem_.origins.columns;
  return part_of(staged, chunk)
      .permute({0, 2, 3, 1})
      .reshape({pixels, problem_.groups, problem_.filters / problem_.groups})
      .permute({1, 0, 2});
}

/// `columns` is [groups, pixels, taps * channels of a group].
InnerCalls::Call<MatrixMul> DeformedColumns::forward_product(const Chunk& chunk,
                                                             const TensorND& columns) const {
  const TensorND dst = by_groups(dst_, chunk);
  const Shape& shape = dst.layout.shape();
  InnerCalls::Call<MatrixMul> call{{},
                                   {columns, grouped_filters(problem_, weight_).permute({0, 2, 1})},
                                   {dst},
                                   setting_.product_kernel};
  if (problem_.in.bias && problem_.groups == 1) call.in.bias = bias_;
  if (problem_.in.bias && problem_.groups > 1)
    call.in.addend = bias_.reshape(shape.with(1, 1)).broadcast(shape);
  return call;
}

InnerCalls::Call<Reduce> DeformedColumns::bias_sum() const {
  return {{.axes = {0, 2, 3}}, {*problem_.grad_dst}, {*problem_.grads.grad_bias}};
}

auto DeformedColumns::steps_of(const Chunk& chunk, bool is_first) const -> Steps {
  const OutputsOf<DeformableConvolutionBackward>& wanted = problem_.grads;
  const std::string_view kernel = setting_.product_kernel;
  const DType wide = src_.layout.dtype();
  const int64_t groups = problem_.groups;
  const int64_t pixels = chunk.images * chunk.rows * problem_.origins.columns;
  const int64_t taps = problem_.taps();
  const int64_t channels = problem_.channels / groups;
  const TensorND sampled{columns_, {{pixels, taps, groups, channels}, wide}};
  const TensorND columns{grouped_, {{groups, pixels, taps * channels}, wide}};
  Steps steps{sampled.permute({2, 0, 1, 3}), columns.reshape({groups, pixels, taps, channels})};
  if (problem_.dst || wanted.grad_weight)
    steps.sampling.emplace(sampling_of(chunk)).values = sampled;
  if (problem_.dst) {
    steps.product = forward_product(chunk, columns);
    return steps;
  }
  const TensorND grads = by_groups(grad_dst_, chunk);
  if (wanted.grad_weight) {
    const TensorND sums = grouped_filters(problem_, grad_weight_);
    steps.product = {{}, {grads.permute({0, 2, 1}), columns}, {sums}, kernel};
    if (!is_first) steps.product->in.addend = sums;
  }
  if (!wanted.grad_src && !wanted.grad_offset && !wanted.grad_mask) return steps;
  steps.grad_columns = {{}, {grads, grouped_filters(problem_, weight_)}, {columns}, kernel};
  Sampling& job = steps.spreading.emplace(sampling_of(chunk));
  job.grad_values = sampled;
  job.adds = chunk.first_row > 0;
  if (wanted.grad_src)
    job.grad_image = grad_src_.slice(0, chunk.first_image, chunk.first_image + chunk.images);
  if (wanted.grad_offset)
    job.grad_coordinates = buffer_for(grad_offset_, *wanted.grad_offset, chunk);
  if (wanted.grad_mask) job.grad_factors = buffer_for(grad_mask_, *wanted.grad_mask, chunk);
  return steps;
}

/// Does nothing for a tensor that is its own staging.
void DeformedColumns::copy(const ConstTensorND& src, const TensorND& dst) const {
  if (src.data == dst.data || dst.layout.empty()) return;
  if (src.layout.dtype() == dst.layout.dtype()) return device_.repack(src, dst);
  setting_.map(device_, {Elemwise::Mode::identity, DType::f32, {src}, dst});
}

void DeformedColumns::run_sampler(const Sampling& job) const {
  Arena arena(sampler_workspace_);
  setting_.sampler.run(job, device_, arena);
}

void DeformedColumns::run_chunk(const Chunk& chunk, bool is_first) const {
  const InputsOf<DeformableConvolution>& in = problem_.in;
  const OutputsOf<DeformableConvolutionBackward>& grads = problem_.grads;
  const Steps steps = steps_of(chunk, is_first);
  copy(points_of(in.offset, chunk), buffer_for(offset_, in.offset, chunk));
  if (in.mask) copy(points_of(*in.mask, chunk), buffer_for(mask_, *in.mask, chunk));
  if (steps.sampling) {
    run_sampler(*steps.sampling);
    copy(steps.columns, steps.grouped);
    calls_.run(*steps.product);
  }
  if (!steps.spreading) return;
  calls_.run(*steps.grad_columns);
  copy(steps.grouped, steps.columns);
  run_sampler(*steps.spreading);
  if (grads.grad_offset)
    copy(*steps.spreading->grad_coordinates, points_of(*grads.grad_offset, chunk));
  if (grads.grad_mask) copy(*steps.spreading->grad_factors, points_of(*grads.grad_mask, chunk));
}

void DeformedColumns::run() const {
  const InputsOf<DeformableConvolution>& in = problem_.in;
  const OutputsOf<DeformableConvolutionBackward>& grads = problem_.grads;
  if (grads.grad_bias) calls_.run(bias_sum());
  if (problem_.dst
          ? problem_.dst->layout.empty()
          : !grads.grad_src && !grads.grad_offset && !grads.grad_weight && !grads.grad_mask)
    return;
  copy(in.src, src_);
  copy(in.weight, weight_);
  if (in.bias) copy(*in.bias, bias_);
  if (problem_.grad_dst) copy(*problem_.grad_dst, grad_dst_);

  if (problem_.images == 0) run_chunk(largest_, true);  // It writes grad_weight.
  for (int64_t image = 0; image < problem_.images; image += largest_.images) {
    for (int64_t row = 0; row < problem_.rows; row += largest_.rows) {
      run_chunk({image, std::min(largest_.images, problem_.images - image), row,
                 std::min(largest_.rows, problem_.rows - row)},
                image == 0 && row == 0);
    }
  }

  if (problem_.dst) copy(dst_, *problem_.dst);
  if (grads.grad_src) copy(grad_src_, *grads.grad_src);
  if (grads.grad_weight) copy(grad_weight_, *grads.grad_weight);
}

}  // namespace tenon::detail
