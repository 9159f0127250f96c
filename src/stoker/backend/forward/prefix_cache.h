#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace stoker {

/// The keys and values of jobs' prefixes, computed once for all of a model's lanes. `Entry` holds
/// them in a device's memory, for as long as a lane keeps it. Safe to use from several threads.
template <class Entry>
class PrefixCache {
 public:
  /// `compute()` gives a new entry. The other lanes wait for it, as they would need it too.
  std::shared_ptr<const Entry> find(const std::vector<int32_t>& prefix, const auto& compute) {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<const Entry>& known = entries_[prefix];
    std::shared_ptr<const Entry> entry = known.lock();
    if (!entry) known = entry = compute();
    return entry;
  }

 private:
  std::mutex mutex_;
  std::map<std::vector<int32_t>, std::weak_ptr<const Entry>> entries_;
};

}  // namespace stoker
