#pragma once

#include <string_view>
#include <vector>

#include "tenon/buffer.h"
#include "tenon/checker/random.h"

namespace tenon::detail {

/// The ways in which a tensor may lie in memory.
enum class Style : uint8_t {
  contiguous,
  misaligned,
  permuted,
  sliced,
  reversed,
  broadcast,
  channels_last
};

/// A layout, and how far into an aligned buffer its lowest element lies.
struct Placement {
  TensorLayout layout;
  int64_t offset_bytes = 0;
};

/// `Style::broadcast` repeats elements, so it is for inputs.
Placement place(const TensorLayout& like, Style style, Generator& random);

/// A tensor on a device, with poison in its gaps and in guard zones on both sides.
///
/// While TENON_BARE_MEMORY is 1, it is bare, so that a memory sanitizer can do the watching: it has
/// no guard zones, nothing is written to it unless it has values, and `read` touches its elements
/// alone.
class GuardedTensor {
 public:
  /// Without guards, a sanitizer sees reads out of bounds too.
  GuardedTensor(const Handle& handle, const Placement& placement, uint8_t poison, bool guards,
                const HostTensor* values = nullptr);

  TensorND tensor() const { return view(buffer_.data()); }

  /// Throws CheckFailure if anything in the buffer changed.
  void expect_unchanged(std::string_view name) const;
  /// Returns the elements. Throws CheckFailure if anything else in the buffer changed.
  HostTensor read(std::string_view name) const;
  /// The same check for memory whose elements need not have been written, such as a workspace.
  void expect_no_stray_write(std::string_view name) const;

 private:
  TensorND view(void* start) const;
  std::vector<uint8_t> download() const;
  HostTensor download_elements() const;

  Handle handle_;
  bool bare_;
  int64_t guard_bytes_;
  TensorLayout layout_;
  int64_t origin_;
  std::vector<uint8_t> before_;
  Buffer buffer_;
};

}  // namespace tenon::detail
