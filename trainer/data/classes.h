#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/notice.h"
#include "trainer/data/categories.h"

namespace gpurun {

inline constexpr std::int64_t kMostClasses = 100'000;

/// The classes of a target: ordered by value if all are numbers, else by their bytes.
class Classes {
 public:
  /// `labels` are distinct, in any order.
  explicit Classes(std::vector<std::string> labels);

  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// The class with this name or, among numbers, this value.
  [[nodiscard]] std::optional<std::int32_t> find(std::string_view label) const;
  /// As `find`, but also the one class that differs only in case or a final full stop. Such
  /// matches are remembered for `report_matches`.
  [[nodiscard]] std::optional<std::int32_t> match(std::string_view label);
  [[noreturn]] void refuse_label(std::string where, std::string_view label) const;
  /// Says how the labels of `source` were matched since the last report, if not exactly.
  void report_matches(std::string_view source, std::vector<Notice>& notices);

 private:
  std::vector<std::string> names_;
  Categories by_spelling_;
  std::map<std::string, std::int32_t, std::less<>> matched_;
};

}  // namespace gpurun
