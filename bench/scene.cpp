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

const detail::OwnedFields<TensorND>& Scene::run_any(const AnyOperator& op,
                                                    const AnyOperator::Inputs& inputs,
                                                    const AnyOperator::Hints& hints) {
  const auto layouts = detail::map_items(inputs, [](const ConstTensorND& x) { return x.layout; });
  const auto deduced = op.deduce_layout(layouts, hints);
  const Plan plan = op.prepare(layouts, deduced);
  const auto tensors = std::make_shared<Tensors>(Tensors{
      detail::copy_items(inputs),
      detail::map_items(deduced, [&](const TensorLayout& x) { return storage_.allocate(x); })});
  const Buffer scratch(handle_, plan.workspace_bytes());
  handle_.sync();  // The last call's workspace is about to be freed.
  last_ = {.run = [=] { plan.run(tensors->inputs, tensors->outputs, scratch.workspace()); },
           .floor_bytes = tensors->bytes(),
           .workspace_bytes = scratch.size(),
           .kernel = plan.kernel()};
  last_.run();
  return tensors->outputs;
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
