#include "trainer/data/classes.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "trainer/data/refuse.h"
#include "trainer/data/table/cells/cells.h"

namespace gpurun {

Classes::Classes(std::vector<std::string> labels) : names_(std::move(labels)) {
  std::ranges::sort(names_);
  const bool numeric = std::ranges::all_of(
      names_, [](const std::string& name) { return parse_number(name).has_value(); });
  if (numeric) {
    std::ranges::stable_sort(names_, [](const std::string& a, const std::string& b) {
      return parse_number(a) < parse_number(b);
    });
  }
  for (const std::string& name : names_) {
    const std::int32_t id = by_name_.add(name);
    by_loose_name_.emplace(loose_name(name), id);
    if (const auto value = parse_number(name)) by_value_.emplace(*value, id);
  }
}

std::optional<std::int32_t> Classes::find(std::string_view label) const {
  if (const std::int32_t id = by_name_.find(label); id != Dictionary::kAbsent) return id;
  const auto value = parse_number(label);
  const auto found = value ? by_value_.find(*value) : by_value_.end();
  if (found == by_value_.end()) return std::nullopt;
  return found->second;
}

std::optional<std::int32_t> Classes::match(std::string_view label) {
  if (const auto id = find(label)) return id;
  if (const auto known = matched_.find(label); known != matched_.end()) return known->second;
  const auto [first, last] = by_loose_name_.equal_range(loose_name(label));
  if (std::distance(first, last) != 1) return std::nullopt;
  matched_.emplace(label, first->second);
  return first->second;
}

void Classes::refuse_label(std::string where, std::string_view label) const {
  refuse_data(std::move(where),
              fmt::format("the label {} is not a class of the training data, which has {}",
                          excerpt(label), excerpts(names_)),
              "correct the label, remove the row, or add training rows of this class");
}

void Classes::report_matches(std::string_view source, std::vector<Notice>& notices) {
  if (matched_.empty()) return;
  constexpr int kShown = 6;
  std::string pairs;
  int count = 0;
  for (const auto& [label, id] : matched_) {
    if (++count > kShown) break;
    pairs += fmt::format("{}{} as {}", count > 1 ? ", " : "", excerpt(label), excerpt(names_[id]));
  }
  notices.push_back({"labels_matched",
                     fmt::format("the {} labels were matched to the classes without regard to "
                                 "case or a final full stop: {}{}",
                                 source, pairs, count > kShown ? ", ..." : ""),
                     ""});
  matched_.clear();
}

}  // namespace gpurun
