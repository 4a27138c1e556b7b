// Finds the non-zero pixels of Fashion-MNIST, gathers them, counts them by row and by column, and
// picks a score by each image's label: on every backend here, timed and held against naive.

#include <tenon/tenon.h>

#include <chrono>
#include <cstdio>
#include <functional>
#include <optional>

#include "idx_file.h"

using namespace tenon;

namespace {

struct Step {
  std::string name;
  double milliseconds;
  std::vector<uint8_t> result;
};

/// The tensors of one backend, and the record of what it computed.
class Runner {
 public:
  explicit Runner(const Handle& on) : handle(on) {}

  const Handle handle;
  std::vector<Step> steps;

  TensorND allocate(const TensorLayout& layout) {
    return buffers_.emplace_back(handle, layout.span_bytes()).tensor(layout);
  }

  TensorND upload(const void* host, const TensorLayout& layout) {
    TensorND tensor = allocate(layout);
    buffers_.back().upload(host, layout.span_bytes());
    return tensor;
  }

  /// Runs an operator in the form that allocates its outputs, which also finds out how large they
  /// are. Then it times a run into those outputs, as a training loop would make it.
  template <class Op>
  OutputsOf<Op> run(const char* name, Op param, const InputsOf<Op>& in,
                    const InputsOf<Op, TensorLayout>& layouts) {
    const Buffer scratch(handle, handle.create_operator(param).get_workspace_in_bytes(layouts));
    const size_t first_output = buffers_.size();
    const auto allocator = [&](const TensorLayout& layout) { return allocate(layout).data; };
    OutputsOf<Op> out = handle.create_operator(param).exec(in, allocator, scratch.workspace());
    if constexpr (std::is_same_v<Op, NonZero>) param.capacity = out.index.layout.shape()[0];

    const Operator<Op> op = handle.create_operator(param);
    handle.sync();
    const auto start = std::chrono::steady_clock::now();
    op.exec(in, out, scratch.workspace());
    handle.sync();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

    std::vector<uint8_t> result(buffers_[first_output].size());
    buffers_[first_output].download(result.data(), result.size());
    steps.push_back({name, time.count(), std::move(result)});
    return out;
  }

 private:
  std::vector<Buffer> buffers_;
};

std::vector<Step> analyse(const Handle& handle, const IdxFile& images, const IdxFile& labels) {
  Runner runner(handle);
  const TensorND pixels = runner.upload(images.bytes.data(), {images.shape, DType::u8});
  const std::vector<int32_t> classes(labels.bytes.begin(), labels.bytes.end());
  const TensorND label = runner.upload(classes.data(), {labels.shape, DType::i32});

  const NonZero find{.index_dtype = DType::i32, .order = CoordinateOrder::by_element};
  const TensorND where = runner.run("find non-zero pixels", find, {pixels}, {pixels.layout}).index;
  runner.run("gather them", GatherND{}, {pixels, where}, {pixels.layout, where.layout});
  const TensorND rows =
      runner.run("count by row", CountNonZero{{2}}, {pixels}, {pixels.layout}).dst;
  runner.run("count by column", CountNonZero{{1}}, {pixels}, {pixels.layout});
  // The row counts stand in for a classifier's scores: one is picked by each image's label.
  runner.run("pick by label", IndexingOneHot{}, {rows, label}, {rows.layout, label.layout});
  return std::move(runner.steps);
}

std::vector<Handle> tuned_backends() {
  std::vector<Handle> handles;
  const auto add = [&](const std::function<Handle()>& make) {
    try {
      handles.push_back(make());
    } catch (const UnsupportedError& error) {
      std::printf("Leaving a backend out. %s\n", error.what());
    }
  };
  add([] { return Handle::x86({.require_tuned = true}); });
  add([] { return Handle::cuda({.require_tuned = true}); });
  return handles;
}

/// Prints one backend's times, and returns whether it agrees with naive.
bool report(const Handle& handle, const std::vector<Step>& steps, const std::vector<Step>& naive) {
  bool all_same = true;
  std::printf("\n%s\n", to_string(handle).c_str());
  for (size_t i = 0; i < steps.size(); ++i) {
    const bool same = steps[i].result == naive[i].result;
    all_same = all_same && same;
    std::printf("  %-22s %9.2f ms", steps[i].name.c_str(), steps[i].milliseconds);
    if (&steps != &naive) std::printf("   %s", same ? "same as naive" : "DIFFERS FROM NAIVE");
    std::printf("\n");
  }
  std::fflush(stdout);
  return all_same;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    std::fprintf(stderr, "usage: %s [directory with the Fashion-MNIST files]\n", argv[0]);
    return 2;
  }
  const std::string directory = argc == 2 ? argv[1] : "/usr/share/datasets/fashion-mnist";
  const IdxFile images = read_idx(directory + "/train-images-idx3-ubyte", 3);
  const IdxFile labels = read_idx(directory + "/train-labels-idx1-ubyte", 1);
  std::printf("Fashion-MNIST: images u8%s\n", to_string(images.shape).c_str());
  const std::vector<Handle> tuned = tuned_backends();

  const std::vector<Step> naive = analyse(Handle::naive(), images, labels);
  std::printf("%zu of %zu pixels are not zero.\n", naive[1].result.size(), images.bytes.size());
  bool agree = report(Handle::naive(), naive, naive);
  for (const Handle& handle : tuned)
    agree &= report(handle, analyse(handle, images, labels), naive);
  return agree ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
