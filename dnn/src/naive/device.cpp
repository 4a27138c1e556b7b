#include "common/core/device.h"

#include "naive/elements.h"

namespace tenon {
namespace {

class NaiveDevice final : public detail::Device {
 public:
  NaiveDevice() : Device({.backend = Backend::naive}) {}

  void repack(const ConstTensorND& src, const TensorND& dst) const override {
    detail::naive::copy(src, dst);
  }
};

}  // namespace

Handle Handle::naive() { return Handle(std::make_shared<NaiveDevice>()); }

}  // namespace tenon
