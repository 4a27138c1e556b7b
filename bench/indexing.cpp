#include <algorithm>
#include <numeric>

#include "workload.h"

namespace tenon::bench {
namespace {

constexpr int64_t kMi = 1 << 20;

template <class T, class Draw>
HostTensor generate(const Shape& shape, Draw draw, DType dtype = dtype_of<T>) {
  HostTensor tensor(shape, dtype);
  Generator random(1);
  std::generate_n(tensor.view().as<T>(), tensor.numel(),
                  [&] { return static_cast<T>(draw(random)); });
  return tensor;
}

HostTensor with_density(const Shape& shape, DType dtype, double density) {
  const auto draw = [&](Generator& random) {
    return random.chance(density) ? 1 + random.unit() : 0;
  };
  return dtype == DType::f32 ? generate<float>(shape, draw) : generate<uint8_t>(shape, draw, dtype);
}

HostTensor values(const Shape& shape) { return with_density(shape, DType::f32, 1); }

int64_t bytes_of(const HostTensor& tensor) { return tensor.layout().span_bytes(); }

/// The bytes of the distinct lines of an f32 table under `count` slices that start at `offset(i)`.
template <class Offset>
int64_t touched_bytes(const Machine& machine, const HostTensor& table, int64_t count, int64_t slice,
                      Offset offset) {
  std::vector<bool> touched(bytes_of(table) / machine.line_bytes + 1);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t last = ((offset(i) + slice) * 4 - 1) / machine.line_bytes;
    for (int64_t line = offset(i) * 4 / machine.line_bytes; line <= last; ++line)
      touched[line] = true;
  }
  return std::count(touched.begin(), touched.end(), true) * machine.line_bytes;
}

Prepared nonzero(const Machine& machine, DType dtype, double density, const Shape& shape) {
  const HostTensor src = with_density(shape.with(0, shape[0] * machine.scale), dtype, density);
  const auto count =
      static_cast<int64_t>(Checker<CountNonZero>(machine.handle).run({src}).dst.get(0));
  return prepare(machine, NonZero{.capacity = count}, {src},
                 bytes_of(src) + 8 * count * shape.size());
}

Prepared count_nonzero(const Machine& machine, const Axes& axes) {
  const Shape shape = machine.scale == 8 ? Shape{8192, 16384} : Shape{4096 * machine.scale, 4096};
  const HostTensor src = with_density(shape, DType::f32, 0.5);
  const int64_t outputs = axes.is_all() ? 1 : shape[1 - static_cast<int>(axes.list()[0])];
  return prepare(machine, CountNonZero{axes}, {src}, bytes_of(src) + 8 * outputs);
}

Prepared csr_nnz(const Machine& machine, int axis) {
  constexpr int64_t kColumns = 1 << 16;
  const int64_t stored = 16 * kMi * machine.scale;
  const int64_t rows = stored / 16;
  HostTensor indptr = generate<int32_t>({rows + 1}, [&](Generator& r) { return r.between(0, 32); });
  auto* const starts = indptr.view().as<int32_t>();
  std::exclusive_scan(starts, starts + rows + 1, starts, 0);
  if (axis == 1) return prepare(machine, CsrNnz{1}, {indptr}, bytes_of(indptr) + 8 * rows);
  const HostTensor indices =
      generate<int32_t>({starts[rows]}, [&](Generator& r) { return r.between(0, kColumns - 1); });
  return prepare(machine, CsrNnz{0, kColumns}, {indptr, indices},
                 bytes_of(indptr) + bytes_of(indices) + 8 * kColumns);
}

Prepared gather_nd(const Machine& machine, int arity, int64_t slice) {
  const int64_t inner = arity == 1 ? 1 : 256;
  const int64_t outer = 32 * kMi * machine.scale / slice / inner + 1;
  const int64_t count = (slice == 1 ? 8 : 16) * kMi * machine.scale / slice;
  const HostTensor src = values(arity == 1 ? Shape{outer, slice} : Shape{outer, inner, slice});
  int64_t drawn = 0;
  const HostTensor index = generate<int64_t>({count, arity}, [&](Generator& random) {
    return random.between(0, (drawn++ % arity == 0 ? outer : inner) - 1);
  });
  const auto* const at = index.view().as<int64_t>();
  const int64_t read = touched_bytes(machine, src, count, slice, [&](int64_t i) {
    return (arity == 1 ? at[i] : at[2 * i] * inner + at[2 * i + 1]) * slice;
  });
  return prepare(machine, GatherND{}, {src, index}, read + bytes_of(index) + 4 * count * slice);
}

enum class OneHot { get, set, set_in_place };

Prepared one_hot(const Machine& machine, OneHot form, const Shape& cpu_shape) {
  const Shape shape = cpu_shape.with(0, cpu_shape[0] * machine.scale);
  const HostTensor table = values(shape);
  const int64_t classes = shape[1];
  const int64_t inner = table.layout().strides()[1];
  const HostTensor index =
      generate<int64_t>(shape.without(1), [&](Generator& r) { return r.between(0, classes - 1); });
  const auto* const at = index.view().as<int64_t>();
  const int64_t picked = touched_bytes(machine, table, index.numel(), 1, [&](int64_t i) {
    return (i / inner * classes + at[i]) * inner + i % inner;
  });
  const int64_t bytes =
      bytes_of(index) + 4 * index.numel() + (form == OneHot::set ? 2 * bytes_of(table) : picked);
  if (form == OneHot::get) return prepare(machine, IndexingOneHot{1}, {table, index}, bytes);
  return prepare(machine, IndexingSetOneHot{1}, {table, index, values(shape.with(1, 1))}, bytes,
                 form == OneHot::set_in_place);
}

}  // namespace

std::vector<Workload> indexing_workloads() {
  std::vector<Workload> all;
  const auto add = [&](const std::string& name, auto make, auto... arguments) {
    all.push_back({name, [=](const Machine& machine) { return make(machine, arguments...); }});
  };
  for (const DType dtype : {DType::f32, DType::boolean}) {
    for (const Shape& shape : {Shape{16 * kMi}, Shape{256, 256, 256}, Shape{4 * kMi, 4}}) {
      for (const char* density : {"0.001", "0.1", "0.5"}) {
        add("NonZero/" + to_string(dtype) + to_string(shape) + "/density:" + density, nonzero,
            dtype, std::stod(density), shape);
      }
    }
  }
  for (const Axes& axes : {Axes::all(), Axes{0}, Axes{1}}) {
    add("CountNonZero/axes:" + to_string(axes), count_nonzero, axes);
  }
  add("CsrNnz/columns", csr_nnz, 0);
  add("CsrNnz/rows", csr_nnz, 1);
  for (const int arity : {1, 2}) {
    for (const int64_t slice : {1, 4, 32, 768}) {
      add("GatherND/coordinates:" + std::to_string(arity) + "/slice:" + std::to_string(slice),
          gather_nd, arity, slice);
    }
  }
  for (const Shape& shape : {Shape{64, 21, 128, 128}, Shape{kMi, 64}}) {
    add("IndexingOneHot/" + to_string(shape), one_hot, OneHot::get, shape);
    add("IndexingSetOneHot/" + to_string(shape), one_hot, OneHot::set, shape);
    add("IndexingSetOneHot/" + to_string(shape) + "/in_place", one_hot, OneHot::set_in_place,
        shape);
  }
  return all;
}

}  // namespace tenon::bench
