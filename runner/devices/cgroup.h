#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace gpurun {

/// The limits that control groups, of version 1 or 2, put on this process. Each figure is the
/// tightest among its own group and those above it; an empty one means no limit.
class Cgroup {
 public:
  /// `root` is the folder that holds `proc` and `sys`.
  explicit Cgroup(std::filesystem::path root = "/");

  /// In CPUs.
  [[nodiscard]] std::optional<double> cpu_quota() const;
  [[nodiscard]] std::optional<std::int64_t> memory_limit() const;
  /// The limit, less what is in use and cannot be reclaimed.
  [[nodiscard]] std::optional<std::int64_t> available_bytes() const;
  /// How many processes the kernel has killed for want of memory: in this group if it keeps
  /// count, else on the whole machine.
  [[nodiscard]] std::int64_t memory_kills() const;

 private:
  std::filesystem::path root_;
  /// The groups' folders, from this process's own upwards.
  std::vector<std::filesystem::path> cpu_groups_;
  std::vector<std::filesystem::path> memory_groups_;
};

}  // namespace gpurun
