#pragma once

#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "direct_arrays.h"
#include "handles.h"
#include "request.h"

namespace tenon::python {

/// The arrays of one call as tensors, with the handle and the array library that suit them.
/// Ordinary arrays are read directly, and all others through tenon/_arrays.py and DLPack.
class Arguments {
 public:
  using View = nb::ndarray<nb::ro>;

  /// One array that was given.
  struct Slot {
    Slot(nb::handle given, const char* its_field, int its_item)
        : array(nb::borrow(given)), field(its_field), item(its_item) {}
    std::string name() const;
    bool is_array() const { return !number && !is_layout; }

    nb::object array;
    const char* field;
    int item;  // Its position in a list, or -1.
    TensorND tensor;
    int device = kHost;
    bool is_layout = false;         // A query may have a tenon.Layout in place of an array.
    bool is_direct_tensor = false;  // One of PyTorch's.
    std::unique_ptr<View> view;     // Holds the memory that came through DLPack.
    std::optional<Scalar> number;   // Set if a number stands for a scalar on the device.
    int64_t number_on_host = 0;
  };
  using Slots = std::span<const Slot>;

  Arguments(const Request& request, const Results& results);

  const Handle& handle() const { return *handle_; }
  /// Empty if the argument was None.
  Slots input(size_t i) const { return field(i); }
  Slots output(size_t i) const { return field(schema_.inputs.size() + i); }
  Slots inputs() const { return {slots_.data() + starts_[0], outputs().data()}; }
  Slots outputs() const { return Slots(slots_).subspan(starts_[schema_.inputs.size()]); }

  /// Refuses a result through which autograd would expect a gradient to flow.
  void check_untracked(DType result) const;
  /// Sets `array` to a new one, and returns its memory. `name` says in an error what it was for.
  void* allocate(std::string_view name, const TensorLayout& layout, nb::object& array) const;
  Workspace workspace(size_t bytes);
  /// Tells the given outputs' libraries that they are about to change.
  void announce_writes() const;

 private:
  static constexpr size_t kMostFields = 2 * kMaxFields;
  static constexpr size_t kUsualSlots = 16;

  Slots field(size_t i) const { return {slots_.data() + starts_[i], starts_[i + 1] - starts_[i]}; }
  bool is_output(const Slot& slot) const { return &slot >= outputs().data(); }
  void take(const char* name, nb::handle given, bool is_list);
  void take_inputs(const nb::tuple& inputs);
  void take_outputs(nb::handle out, const Results& results);
  bool import_ordinary_arrays();
  void import_any_arrays(const PyHandle* chosen);
  /// `exported` is an Export of tenon/_libraries.py.
  void import_capsule(Slot& slot, nb::handle exported) const;
  void choose_handle(const PyHandle* chosen);
  void place_number(Slot& slot) const;

  const Schema& schema_;
  const char* name_;
  bool is_query_;
  alignas(Slot) std::array<std::byte, kUsualSlots * sizeof(Slot)> slot_memory_;
  std::pmr::monotonic_buffer_resource slot_resource_{slot_memory_.data(), slot_memory_.size()};
  std::pmr::vector<Slot> slots_{&slot_resource_};  // `like`, the inputs, then the outputs.
  std::array<size_t, kMostFields + 1> starts_;     // Of each field among the slots.
  HostLibrary host_library_ = HostLibrary::numpy;
  nb::object library_;  // Set on the general path, and on a GPU.
  nb::object tracked_;  // The name of an input that autograd follows, if one does.
  nb::object stream_ = nb::none();
  std::optional<Handle> handle_;
  nb::object held_workspace_;  // From an array library, or from the pool.
  std::optional<Buffer> cpu_workspace_;
  std::array<std::byte, 2048> small_workspace_;
};

}  // namespace tenon::python
