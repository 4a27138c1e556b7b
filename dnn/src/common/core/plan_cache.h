#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "tenon/detail/function_ref.h"
#include "tenon/layout.h"

namespace tenon::detail {

/// All that a plan depends on, beyond its handle's options. The first value names its type.
class PlanKey {
 public:
  template <class... Values>
  explicit PlanKey(const char* type, const Values&... values) : bytes_(type) {
    bytes_.reserve(kUsualBytes);
    bytes_ += '\0';
    (add(values), ...);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  static constexpr size_t kUsualBytes = 512;

  template <class T>
  requires std::is_scalar_v<T>
  void add(T value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T)); }

  void add(const Dims& dims) {
    add(dims.size());
    for (const int64_t value : dims) add(value);
  }

  void add(const TensorLayout& layout) {
    add(layout.dtype());
    add(layout.shape());
    add(layout.strides());
  }

  std::string bytes_;
};

/// The vendor plans of a handle. It drops the one that was used longest ago, but a plan lives on
/// while a call holds it. Any thread may use it.
class PlanCache {
 public:
  explicit PlanCache(size_t capacity = 1024) : capacity_(capacity) {}

  /// `make()` gives a shared_ptr, and runs with no lock held. If threads race, all get one plan.
  template <class Make>
  auto get(const PlanKey& key, const Make& make) {
    using Plan = typename decltype(make())::element_type;
    return std::static_pointer_cast<const Plan>(find_or_add(key, [&]() -> Any { return make(); }));
  }

  /// For a plan that a captured graph refers to: it then lives as long as the cache.
  void keep(std::shared_ptr<const void> plan);

  size_t size() const;

 private:
  using Any = std::shared_ptr<const void>;
  using Entries = std::list<std::pair<std::string, Any>>;

  Any find_or_add(const PlanKey& key, FunctionRef<Any()> make);
  Any touch(const std::string& key);

  size_t capacity_;
  mutable std::mutex mutex_;
  Entries entries_;  // The most recent first.
  std::unordered_map<std::string_view, Entries::iterator> index_;
  std::set<Any> kept_;
};

}  // namespace tenon::detail
