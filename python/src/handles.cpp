#include "handles.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <deque>
#include <vector>

#include "gil.h"
#include "parameters.h"

namespace tenon::python {
namespace {

using namespace nb::literals;

/// Every CUDA handle that has run a call; the GIL guards it. It is never destroyed: a captured
/// graph may point to one, and at exit the CUDA runtime may already be gone.
std::vector<PyHandle>* used = new std::vector<PyHandle>;

bool same_options(const HandleInfo& a, const HandleInfo& b) {
  return a.device == b.device && a.allow_tf32 == b.allow_tf32 &&
         a.allow_nondeterministic == b.allow_nondeterministic && a.require_tuned == b.require_tuned;
}

/// Errors that were collected behind the one that was raised. Later calls raise them.
std::deque<std::exception_ptr> queued;

void throw_queued() {
  if (queued.empty()) return;
  const std::exception_ptr first = queued.front();
  queued.pop_front();
  std::rethrow_exception(first);
}

void sync_gpus() {
  // A copy: another thread may add a handle while this one waits.
  for (const PyHandle& known : std::vector(*used)) {
    try {
      const WithoutGil released;
      known.handle.sync();
    } catch (const IndexError&) {
      queued.push_back(std::current_exception());
    }
  }
  throw_queued();
}

PyHandle make_x86(std::optional<int> threads, nb::handle max_isa, bool allow_tf32,
                  bool allow_nondeterministic, bool require_tuned, bool allow_winograd) {
  const auto isa =
      static_cast<Isa>(Parameter{"Handle.x86", "max_isa", max_isa}.choice(enum_names(Isa{})));
  return {Handle::x86({threads.value_or(0), isa, allow_tf32, allow_nondeterministic, require_tuned,
                       allow_winograd})};
}

PyHandle make_cuda(int device, nb::object stream, bool allow_tf32, bool allow_nondeterministic,
                   bool require_tuned) {
  return {Handle::cuda({device, nullptr, allow_tf32, allow_nondeterministic, require_tuned}),
          std::move(stream)};
}

}  // namespace

const Handle& default_cpu_handle() {
  static const Handle handle = [] {
    try {
      return Handle::x86();
    } catch (const UnsupportedError&) {
      return Handle::naive();
    }
  }();
  return handle;
}

Handle handle_for_stream(const HandleInfo& options, uintptr_t address, nb::handle stream) {
  auto* const native = pointer_at<CUstream_st>(address);
  const Handle* sibling = nullptr;
  for (const PyHandle& known : *used) {
    if (!same_options(known.handle.info(), options)) continue;
    if (known.handle.info().stream == native) return known.handle;
    sibling = &known.handle;
  }
  const Handle made = sibling != nullptr
                          ? sibling->on_stream(native)
                          : Handle::cuda({options.device, native, options.allow_tf32,
                                          options.allow_nondeterministic, options.require_tuned});
  used->push_back({made, nb::borrow(stream)});
  return made;
}

void check_gpus() {
  throw_queued();
  for (const PyHandle& known : *used) known.handle.check();
}

void bind_handles(nb::module_& module) {
  nb::class_<PyHandle>(module, "Handle", "A backend with its options, for `handle=`.")
      .def_static(
          "naive", [] { return PyHandle{Handle::naive()}; }, "The single-threaded reference.")
      .def_static("x86", make_x86, "threads"_a = nb::none(), nb::kw_only(), "max_isa"_a = "avx512",
                  "allow_tf32"_a = false, "allow_nondeterministic"_a = false,
                  "require_tuned"_a = false, "allow_winograd"_a = false,
                  "The SIMD backend. `threads` defaults to OpenMP's count.")
      .def_static("cuda", make_cuda, "device"_a = 0, "stream"_a = nb::none(), nb::kw_only(),
                  "allow_tf32"_a = false, "allow_nondeterministic"_a = false,
                  "require_tuned"_a = false,
                  "The CUDA backend. `stream` is a PyTorch or CuPy stream, or the address of one;\n"
                  "by default, each call runs on the current stream of its arrays' library.")
      .def_prop_ro("backend",
                   [](const PyHandle& self) { return to_string(self.handle.info().backend); })
      .def_prop_ro("threads", [](const PyHandle& self) { return self.handle.info().threads; })
      .def_prop_ro("isa", [](const PyHandle& self) { return to_string(self.handle.info().isa); })
      .def("__repr__",
           [](const PyHandle& self) { return "<tenon.Handle " + to_string(self.handle) + ">"; });

  module.def("sync", sync_gpus,
             "Waits for every CUDA stream that Tenon has used, and raises a pending IndexError.");
  // A forked child cannot touch its parent's CUDA state, even to free it.
  module.def("forget_gpus", [] {
    used = new std::vector<PyHandle>;
    queued.clear();
  });
}

}  // namespace tenon::python
