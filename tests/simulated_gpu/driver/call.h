#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "tests/simulated_gpu/driver/services.h"

namespace gpurun::simulated_driver {

using simulated::Awaited;
using simulated::Card;
using simulated::host;
using simulated::Progress;
using simulated::tally;
using simulated::Work;

/// Thrown to end a call, or a piece of work, with a status.
struct Refusal {
  CUresult status;
};

/// Ends the call as a real driver would, through no fault of the caller's.
[[noreturn]] inline void fail(CUresult status) { throw Refusal{status}; }

/// Ends the call, and says which rule the caller broke.
[[noreturn]] void refuse(CUresult status, std::string_view rule);

inline void require(bool condition, std::string_view rule) {
  if (!condition) refuse(CUDA_ERROR_INVALID_VALUE, rule);
}

/// Where a call puts its result.
template <typename T>
T& out(T* pointer) {
  if (!pointer) refuse(CUDA_ERROR_INVALID_VALUE, "the place for the result is null");
  return *pointer;
}

[[nodiscard]] std::string hex(std::uintptr_t address);

/// The one object of a type. It is never destroyed, since programs use the driver while they exit.
template <typename T>
T& the() {
  static T* const instance = new T();
  return *instance;
}

/// Guards all of the driver's state. Running work holds it, and calls back into the driver.
using Lock = std::recursive_mutex;

/// Names the call or the work that this thread is in, for messages.
class Activity {
 public:
  explicit Activity(std::string_view name);
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

 private:
  std::string_view outer_;
};

void mark_initialised();
[[nodiscard]] bool is_initialised();

/// Runs the body of an entry point: after cuInit, under the lock, with a Refusal as its status.
[[nodiscard]] CUresult call(std::string_view name, const std::function<void()>& body);

[[nodiscard]] std::uintptr_t fresh_handle();

/// The live objects of one kind. No handle is given out twice, so a stale one is always noticed.
template <typename Handle, typename T>
class Handles {
 public:
  Handle add(std::shared_ptr<T> object) {
    const auto handle = reinterpret_cast<Handle>(fresh_handle());
    objects_[handle] = std::move(object);
    return handle;
  }

  const std::shared_ptr<T>& at(Handle handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) {
      refuse(CUDA_ERROR_INVALID_HANDLE,
             "the " + std::string(T::kKind) + " was never created, or is destroyed");
    }
    return found->second;
  }

  void remove(Handle handle) { objects_.erase(handle); }
  const std::map<Handle, std::shared_ptr<T>>& all() const { return objects_; }

 private:
  std::map<Handle, std::shared_ptr<T>> objects_;
};

}  // namespace gpurun::simulated_driver
