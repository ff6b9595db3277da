#pragma once

#include <chrono>
#include <filesystem>

namespace gpurun {

/// Writes the `report.html` of a run or a sweep from the folder's stored files alone, and returns
/// its path.
std::filesystem::path write_page(const std::filesystem::path& folder);

/// Keeps the page of a live run current.
class PageWriter {
 public:
  /// Writes it if it is due. It is not until a run's start is over, which it must not delay.
  void tick(const std::filesystem::path& folder);

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point due_ = Clock::now() + std::chrono::seconds(1);
};

}  // namespace gpurun
