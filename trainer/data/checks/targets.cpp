#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "common/core/units.h"
#include "trainer/data/checks/check_input.h"
#include "trainer/data/label_counts.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/cells.h"

namespace gpurun {
namespace {

constexpr double kImbalance = 0.9;
/// Fewer rows may be of one class by chance.
constexpr std::int64_t kEnoughRows = 20;

void check_untrained(const Dataset& dataset, const std::vector<std::int64_t>& counts,
                     const char* remedy, std::vector<Notice>& warnings) {
  std::vector<std::string> untrained;
  for (std::size_t id = 0; id < counts.size(); ++id) {
    if (counts[id] == 0) untrained.push_back(dataset.target.classes[id]);
  }
  if (untrained.empty()) return;
  warnings.push_back({"class_not_trained",
                      fmt::format("no training row has the {} {}",
                                  dataset.target.task == Task::multilabel ? "label" : "class",
                                  excerpts(untrained)),
                      remedy});
}

void check_names(const Dataset& dataset, std::int64_t rows, std::vector<Notice>& warnings) {
  const std::vector<std::string>& classes = dataset.target.classes;
  const std::int64_t count = std::ssize(classes);
  if (count == 1) {
    warnings.push_back({"one_class",
                        fmt::format("every row has the class {}, so there is nothing to learn",
                                    excerpt(classes.front())),
                        "check the target"});
  }
  if (count > 20 && count * 3 > rows) {
    warnings.push_back({"many_classes",
                        fmt::format("the target has {} classes in {}", format_count(count),
                                    pluralize(rows, "row")),
                        "check the target; for a quantity, set `data.task: regression`"});
  }
  if (!dataset.columns.empty()) return;  // A table's reader has judged its spellings.
  std::map<std::string, std::string> seen;
  for (const std::string& name : classes) {
    const auto [other, fresh] = seen.emplace(loose_spelling(name), name);
    if (fresh) continue;
    warnings.push_back(
        {"similar_classes",
         fmt::format("{} and {} count as different classes", excerpt(other->second), excerpt(name)),
         "if they are one class, spell them alike"});
    break;
  }
}

void check_classes(const Dataset& dataset, std::vector<Notice>& warnings) {
  const std::vector<std::string>& names = dataset.target.classes;
  const bool held_out = dataset.validation.rows > 0;
  check_names(dataset, dataset.train.rows + dataset.validation.rows, warnings);
  if (names.size() < 2) return;

  const std::vector<std::int64_t> counts = count_labels(dataset.train, dataset.target);
  const auto most = std::ranges::max_element(counts);
  const std::string largest = excerpt(names[most - counts.begin()]);
  const char* if_held_out =
      dataset.row_folds.empty()
          ? "if the file is sorted by class, validate `by: random`"
          : "one fold holds out all rows of a class; add rows of it, or merge it with another";
  if (*most == dataset.train.rows) {
    warnings.push_back(
        {"one_class",
         fmt::format("every training row has the class {}, so there is nothing to learn", largest),
         held_out ? if_held_out : "check the target"});
    return;
  }
  check_untrained(dataset, counts, held_out ? if_held_out : "add rows of that class", warnings);
  const double share = static_cast<double>(*most) / static_cast<double>(dataset.train.rows);
  if (share >= kImbalance) {
    warnings.push_back(
        {"class_imbalance",
         fmt::format("{:.1f}% of the training rows have the class {}, so a model that always "
                     "answers it is that accurate",
                     std::floor(1000 * share) / 10, largest),
         "judge by each class's recall; `train.class_weights: balanced` makes all count alike"});
  }
  for (const auto& [split, records] : scored_splits(dataset)) {
    const std::span<const std::int32_t> ids = records->classes();
    if (records->rows < kEnoughRows || std::ranges::count(ids, ids.front()) < records->rows)
      continue;
    warnings.push_back({"one_class_scored",
                        fmt::format("every {} row has the class {}, so their accuracy says little",
                                    split, excerpt(names[ids.front()])),
                        "score rows of every class"});
  }
}

void check_numbers(const CheckInput& input, std::vector<Notice>& warnings) {
  const Records& train = input.dataset.train;
  const std::span<const float> numbers = train.numbers();
  // Each target equals that of the row before.
  if (train.rows < 2 || !std::ranges::equal(numbers.subspan(train.format.targets),
                                            numbers.first(numbers.size() - train.format.targets))) {
    return;
  }
  warnings.push_back({"constant_target",
                      "every training row has the same target, so there is nothing to learn",
                      "check the target"});
}

}  // namespace

void check_targets(const CheckInput& input, std::vector<Notice>& warnings) {
  const Dataset& dataset = input.dataset;
  if (dataset.target.task == Task::classification) {
    check_classes(dataset, warnings);
    return;
  }
  check_numbers(input, warnings);
  if (dataset.target.task == Task::multilabel) {
    check_untrained(dataset, count_labels(dataset.train, dataset.target),
                    "add rows with that label", warnings);
  }
}

}  // namespace gpurun
