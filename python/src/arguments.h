#pragma once

#include <memory>
#include <optional>

#include "handles.h"
#include "host_arrays.h"

namespace tenon::python {

/// The arrays of one call as tensors, with the handle and the array library that suit them.
/// Ordinary host arrays are read directly, and all others through tenon/_arrays.py and DLPack.
class Arguments {
 public:
  /// `out` is None, an array for the first output, or a tuple with an array or None for each.
  Arguments(const Signature& signature, const nb::tuple& inputs, nb::handle out, nb::handle handle);

  const Handle& handle() const { return *handle_; }
  bool has_out() const;
  /// Nothing if the argument was None.
  const std::optional<TensorND>& input(size_t i) const { return slots_[i].tensor; }

  /// The array given for an output, or else a new one with the deduced layout.
  TensorND output(size_t i, const TensorLayout& deduced);
  Workspace workspace(size_t bytes);
  /// Tells the given outputs' libraries that they are about to change.
  void announce_writes() const;

  /// The one output, or a tuple of them all. Those that `output` was not called for are left out.
  nb::object result() const;

 private:
  using View = nb::ndarray<nb::ro>;
  struct Slot {
    nb::object array;
    std::unique_ptr<View> view;  // Holds the memory that came through DLPack.
    std::optional<TensorND> tensor;
    int device = -1;  // That of the CPU's handles.
  };
  static constexpr size_t kSlots = 12;

  const char* name_of(size_t slot) const;
  void take_outputs(nb::handle out);
  bool import_ordinary_arrays();
  void import_any_arrays(const PyHandle* chosen);
  void import_capsule(size_t i, nb::handle capsule, bool is_bfloat16);
  void choose_handle(const PyHandle* chosen);
  void* allocate(const TensorLayout& layout, nb::object& array) const;

  const Signature& signature_;
  size_t inputs_, slots_used_;
  std::array<Slot, kSlots> slots_;  // The inputs, then the outputs.
  HostLibrary host_library_ = HostLibrary::numpy;
  nb::object library_;  // Set on the general path.
  nb::object tracked_;  // The name of an input that autograd follows, if one does.
  nb::object stream_ = nb::none();
  std::optional<Handle> handle_;
  nb::object held_workspace_;  // From an array library, or from the pool.
  std::optional<Buffer> cpu_workspace_;
  std::array<std::byte, 2048> small_workspace_;
};

}  // namespace tenon::python
