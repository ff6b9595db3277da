#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun {

/// Numbers distinct strings 0, 1, 2, ... in the order of their arrival.
class Dictionary {
 public:
  static constexpr std::int32_t kAbsent = -1;

  Dictionary() = default;
  explicit Dictionary(std::span<const std::string> texts);

  [[nodiscard]] std::int32_t find(std::string_view text) const;
  /// The id of `text`, which is added if it is new.
  std::int32_t add(std::string_view text);

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(ends_.size()); }
  [[nodiscard]] std::string_view operator[](std::int32_t id) const;
  /// All of them, by id.
  [[nodiscard]] std::vector<std::string> texts() const;
  /// The memory in use, for callers that keep to a budget.
  [[nodiscard]] std::size_t bytes() const {
    return texts_.size() + ends_.size() * sizeof(std::size_t) + slots_.size() * 4;
  }

  /// The ids with a count of `least` or more, the most frequent first and ties by their bytes;
  /// at most `limit` of them. `counts` has one entry per id.
  [[nodiscard]] std::vector<std::int32_t> most_frequent(std::span<const std::int64_t> counts,
                                                        std::int64_t least,
                                                        std::int64_t limit) const;

 private:
  [[nodiscard]] std::size_t slot_of(std::string_view text) const;

  std::string texts_;  ///< All of them, end to end.
  std::vector<std::size_t> ends_;
  /// Open addressing; a power of two, at most half full.
  std::vector<std::int32_t> slots_ = std::vector<std::int32_t>(4, kAbsent);
};

}  // namespace gpurun
