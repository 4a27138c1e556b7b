#include "scene.h"

namespace tenon::bench {

TensorND Scene::random(const TensorLayout& layout, double low, double high) {
  const TensorLayout plain(layout.shape(), DType::f32);
  const Buffer numbers(handle_, plain.span_bytes());
  const auto draw = handle_.create_operator(Random{.seed = ++seed_, .low = low, .high = high});
  const auto convert = handle_.create_operator<Relayout>();
  const Buffer scratch(handle_, std::max(draw.get_workspace_in_bytes({}, {plain}),
                                         convert.get_workspace_in_bytes({plain}, {layout})));
  TensorND tensor = storage_.allocate(layout);
  draw.exec({}, {numbers.tensor(plain)}, scratch.workspace());
  convert.exec({numbers.tensor(plain)}, {tensor}, scratch.workspace());
  handle_.sync();
  return tensor;
}

TensorND Scene::images(const Shape& shape, bool channels_last) {
  if (!channels_last) return random(shape);
  return random(Shape{shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2});
}

Prepared Scene::last() const {
  Prepared call = last_;
  call.run = [run = last_.run, storage = storage_] { run(); };
  call.flops = flops;
  return call;
}

int64_t Scene::Tensors::bytes() const {
  int64_t total = 0;
  const auto add = [&](const auto& fields) {
    for (const auto& items : fields) {
      for (const auto& item : items) total += item.layout.numel() * item.layout.element_size();
    }
  };
  add(inputs);
  add(outputs);
  return total;
}

Workload scene_row(const std::string& name, const std::function<void(Scene&)>& play) {
  return {name, [play](const Machine& machine) {
            Scene scene(machine);
            play(scene);
            return scene.last();
          }};
}

}  // namespace tenon::bench
