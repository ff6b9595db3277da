#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "trainer/core/descriptor.h"

namespace gpurun {

inline constexpr std::string_view kDraftPrefix = "draft-";

/// A file under a temporary name, removed unless it is published. It is locked while it is open,
/// which tells it apart from what a killed process left behind.
class Draft {
 public:
  explicit Draft(const std::filesystem::path& folder);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  void write_at(std::int64_t offset, std::span<const std::byte> bytes);
  void read_at(std::int64_t offset, std::span<std::byte> bytes) const;
  /// Makes the content durable, sets the time of modification, and gives the file its name.
  void publish(const std::filesystem::path& name, std::int64_t modified_seconds);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;  ///< Empty once published.
  Descriptor file_;
};

}  // namespace gpurun
