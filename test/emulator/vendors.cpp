#include <cstring>

#include "cuda/dense/plans.h"
#include "runtime.h"
#include "tenon/tenon.h"

// The stand-in for cuBLASLt and cuDNN. It holds each form to what they document, and computes it
// with the reference. So the tests cover all that leads up to a vendor's call, and all that follows
// it.

namespace tenon::detail::cuda {
namespace {

using Pointers = std::vector<void*>;

void expect(bool holds, const char* rule) {
  require<DeviceError>(holds, "the emulated vendor needs {}", rule);
}

class StandIn final : public Plans {
 public:
  using Compute = std::function<void(const Pointers&)>;

  /// Later ranks are offered only for the smallest results, which keeps the tests quick.
  StandIn(const TensorLayout& result, Compute compute)
      : ranks_(result.numel() <= 6 ? 4 : 1), compute_(std::move(compute)) {}

  Offer offer(int rank) const override {
    if (rank >= ranks_) return {"the emulated vendor has no such plan"};
    return {nullptr, workspace_bytes(rank)};
  }

  void run(int rank, std::span<const void* const> tensors, void* workspace,
           cudaStream_t stream) const override {
    Pointers pointers;
    for (const void* tensor : tensors) {
      expect(bytes_to_alignment(tensor, kVendorAlignment) == 0, "aligned tensors");
      pointers.push_back(const_cast<void*>(tensor));
    }
    expect(bytes_to_alignment(workspace, 256) == 0, "an aligned workspace");
    const auto work = [=, compute = compute_] {
      std::memset(workspace, 0xa5, workspace_bytes(rank));
      compute(pointers);
    };
    expect(emulator::enqueue_on_host(stream, work) == cudaSuccess, "its GPU to be current");
  }

 private:
  static int64_t workspace_bytes(int rank) { return 4000 - 1000 * rank; }

  int ranks_;
  Compute compute_;
};

template <class Op>
void compute(const Op& param, const InputsOf<Op>& in, const OutputsOf<Op>& out) {
  Handle::naive().create_operator(param).exec(in, out);
}

void expect_blas(const TensorLayout& matrices) {
  const Shape& shape = matrices.shape();
  const Strides& strides = matrices.strides();
  expect(matrices.rank() == 3 && !matrices.empty() && strides[0] >= 0, "a batch of matrices");
  expect((strides[2] == 1 && strides[1] >= shape[2]) || (strides[1] == 1 && strides[2] >= shape[1]),
         "a leading dimension");
}

}  // namespace

std::shared_ptr<const Plans> make_plans(const ProductForm& form, Numerics /*numerics*/) {
  for (const TensorLayout& matrices : {form.left, form.right, form.result}) expect_blas(matrices);
  expect(form.result.strides()[2] == 1, "a row-major result");
  return std::make_shared<StandIn>(form.result, [form](const Pointers& p) {
    InputsOf<MatrixMul> in{{p[0], form.left}, {p[1], form.right}};
    if (form.whole.adds_bias) in.bias = {p[3], {{form.result.shape()[2]}, form.result.dtype()}};
    if (form.whole.adds_addend) in.addend = {p[4], form.result};
    compute<MatrixMul>({}, in, {{p[2], form.result}});
  });
}

std::shared_ptr<const Plans> make_plans(const ConvolutionForm& form, Numerics /*numerics*/) {
  const VendorLayouts& all = form.whole;
  for (const TensorLayout& layout : {all.left, all.right, all.result}) {
    expect(layout.rank() >= 4 && !layout.empty() && layout.is_dense(),
           "dense images of rank 4 or 5");
  }
  expect(!all.adds_bias && !all.adds_addend, "a graph of one operation");
  return std::make_shared<StandIn>(all.result, [form](const Pointers& p) {
    const auto& [stride, dilation, before, after, groups] = form.sliding;
    const Dims padding = Dims(before).append(after.from(0));
    const ConstTensorND left{p[0], form.whole.left};
    const ConstTensorND right{p[1], form.whole.right};
    const TensorND result{p[2], form.whole.result};
    if (form.direction == Direction::forward) {
      compute<Convolution>({stride, padding, dilation, groups}, {left, right}, {result});
    } else if (form.direction == Direction::data) {
      compute<ConvolutionBackwardData>({stride, padding, dilation, groups}, {left, right},
                                       {result});
    } else {
      compute<ConvolutionBackwardFilter>({stride, padding, dilation, groups}, {left, right},
                                         {result});
    }
  });
}

std::shared_ptr<const Plans> make_plans(const AttentionForm& form, Numerics /*numerics*/) {
  for (const TensorLayout& layout : form.layouts) {
    expect(layout.element_size() == 2 && !layout.empty(), "16-bit floats");
    expect(layout.shape()[3] % 8 == 0 && layout.strides()[3] == 1,
           "contiguous rows of whole vectors");
    for (const int64_t stride : layout.strides().first(3))
      expect(stride > 0 && stride % 8 == 0, "aligned rows");
  }
  return std::make_shared<StandIn>(form.layouts[3], [form](const Pointers& p) {
    const auto tensor = [&](size_t i) { return TensorND(p[i], form.layouts[i]); };
    const TensorND lse(p.back(), {form.layouts[0].shape().without(3), DType::f32});
    if (!form.is_backward()) {
      return compute<Attention>({form.scale, form.causal}, {tensor(0), tensor(1), tensor(2)},
                                {tensor(3), lse});
    }
    compute<AttentionBackward>({form.scale, form.causal},
                               {tensor(7), tensor(0), tensor(1), tensor(2), tensor(3), lse},
                               {tensor(4), tensor(5), tensor(6)});
  });
}

}  // namespace tenon::detail::cuda
