#include "common/core/plan_cache.h"

namespace tenon::detail {

void PlanCache::keep(std::shared_ptr<const void> plan) {
  const std::lock_guard lock(mutex_);
  kept_.insert(std::move(plan));
}

size_t PlanCache::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

PlanCache::Any PlanCache::find_or_add(const PlanKey& key, FunctionRef<Any()> make) {
  std::unique_lock lock(mutex_);
  if (Any known = touch(key.bytes())) return known;
  lock.unlock();
  Any made = make();
  lock.lock();
  if (Any known = touch(key.bytes())) return known;

  Entries fresh = {{key.bytes(), made}};
  index_.emplace(fresh.front().first, fresh.begin());
  entries_.splice(entries_.begin(), fresh);
  if (entries_.size() > capacity_) {
    index_.erase(entries_.back().first);
    entries_.pop_back();
  }
  return made;
}

PlanCache::Any PlanCache::touch(const std::string& key) {
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

}  // namespace tenon::detail
