#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <thread>

#include "common/core/descriptor.h"

namespace gpurun {

/// Tells other jobs, on any host that shares the folder, that this process is preparing a store,
/// so that they wait for it. It only saves work: two jobs that both prepare do each other no harm.
///
/// It is a file beside the store, which changes every second in which its process computes.
class StoreLock {
 public:
  static constexpr std::chrono::seconds kPatience{20};

  /// Waits while another process has the claim, until that ends or has done nothing for
  /// `patience`. `waiting` is given that process, as "process 42 on n1", once. A folder that cannot
  /// be written to is an Error of `Fault::system`.
  StoreLock(const std::filesystem::path& store,
            const std::function<void(const std::string& holder)>& waiting,
            std::chrono::milliseconds patience = kPatience);
  StoreLock(const StoreLock&) = delete;
  StoreLock& operator=(const StoreLock&) = delete;
  ~StoreLock();

 private:
  void show_signs_of_work(const std::stop_token& stop) const;

  std::filesystem::path path_;
  Descriptor file_;
  std::jthread pulse_;
};

[[nodiscard]] std::filesystem::path claim_of(std::filesystem::path store);
/// Removes a claim that its process has left behind. Returns whether the claim is gone.
bool remove_claim_if_abandoned(const std::filesystem::path& claim);

}  // namespace gpurun
