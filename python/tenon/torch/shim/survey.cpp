#include "survey.h"

namespace tenon::shim {

void Survey::add(const Tensor& x) {
  if (!x.defined() || objection_) return;
  if (x.scalar_type() == at::kUInt64 && x.numel() <= 2) return;  // The state of a GPU's dropout.
  if (!dtype_for(x.scalar_type())) {
    objection_ = Decline::dtype;
    return;
  }
  if (!is_ordinary(x)) {
    objection_ = Decline::tensor;
    return;
  }
  if (first_element_size_ == 0) first_element_size_ = x.element_size();
  if (x.dim() == 0 && x.is_cpu()) return;  // It may stand for a number beside a GPU's tensors.
  if (device_ && *device_ != x.device()) objection_ = Decline::tensor;
  device_ = x.device();
}

}  // namespace tenon::shim
