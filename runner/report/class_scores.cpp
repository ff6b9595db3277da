#include "runner/report/class_scores.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>
#include <vector>

#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"

namespace gpurun {
namespace {

using Names = std::vector<std::string>;

constexpr std::size_t kMostClasses = 30;
constexpr std::size_t kMostMistakes = 10;
constexpr std::size_t kLongestClassName = 40;
constexpr std::size_t kScreenColumns = 100;

/// Names that differ at all tend to do so at their start or their end.
std::string without_middle(const std::string& name) {
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if ((name[i] & 0xC0) != 0x80) starts.push_back(i);
  }
  if (starts.size() <= kLongestClassName) return name;
  constexpr std::size_t kKept = (kLongestClassName - 3) / 2;
  return name.substr(0, starts[kKept]) + "..." + name.substr(starts[starts.size() - kKept]);
}

/// Shortened, unless two would then be alike.
Names shown_names(const std::vector<ClassScore>& classes) {
  Names whole;
  Names shortened;
  for (const ClassScore& score : classes) {
    whole.push_back(score.name);
    shortened.push_back(without_middle(score.name));
  }
  return std::set(shortened.begin(), shortened.end()).size() == whole.size() ? shortened : whole;
}

std::string describe_each(const Scores& scores, const Names& names) {
  std::vector<ClassScore> classes = scores.per_class;
  for (std::size_t c = 0; c < classes.size(); ++c) classes[c].name = names[c];
  std::string note;
  if (classes.size() > kMostClasses) {
    note = fmt::format("  These are the {} largest of {} {}.\n", kMostClasses, classes.size(),
                       scores.micro_f1 ? "labels" : "classes");
    std::ranges::stable_sort(classes, std::ranges::greater{}, &ClassScore::rows);
    classes.resize(kMostClasses);
  }
  std::vector<Names> rows = {
      {scores.micro_f1 ? "label" : "class", "rows", "precision", "recall", "f1"}};
  const bool ranked =
      std::ranges::any_of(classes, [](const ClassScore& c) { return c.auc.has_value(); });
  if (ranked) rows.front().insert(rows.front().end(), {"auc", "average precision"});
  for (const ClassScore& score : classes) {
    rows.push_back({score.name, format_count(score.rows), fmt::format("{:.4f}", score.precision),
                    fmt::format("{:.4f}", score.recall), fmt::format("{:.4f}", score.f1)});
    if (!ranked) continue;
    for (const std::optional<double>& value : {score.auc, score.average_precision})
      rows.back().push_back(value ? fmt::format("{:.4f}", *value) : "-");
  }
  return format_table(rows, ranked ? "lrrrrrr" : "lrrrr") + note;
}

/// With `numbered`, the columns refer to the numbers of the rows, which takes less room.
std::string matrix_of(const Scores& scores, const Names& names, bool numbered) {
  std::vector<Names> rows = {{""}};
  for (std::size_t c = 0; c < names.size(); ++c) {
    const std::string number = fmt::format("#{}", c + 1);
    rows.front().push_back(numbered ? number : names[c]);
    Names row = {numbered ? fmt::format("{:>3} {}", number, names[c]) : names[c]};
    for (const std::int64_t count : scores.confusion[c]) row.push_back(format_count(count));
    rows.push_back(std::move(row));
  }
  return format_table(rows, "l" + std::string(names.size(), 'r'));
}

std::string describe_mistakes(const Scores& scores, const Names& names) {
  struct Mistake {
    std::int64_t rows;
    std::size_t truth;
    std::size_t answer;
  };
  std::vector<Mistake> mistakes;
  for (std::size_t truth = 0; truth < names.size(); ++truth) {
    for (std::size_t answer = 0; answer < names.size(); ++answer) {
      const std::int64_t rows = scores.confusion[truth][answer];
      if (truth != answer && rows > 0) mistakes.push_back({rows, truth, answer});
    }
  }
  if (mistakes.empty()) return "";
  std::ranges::stable_sort(mistakes, std::ranges::greater{}, &Mistake::rows);
  mistakes.resize(std::min(mistakes.size(), kMostMistakes));
  std::vector<Names> rows = {{"class", "predicted as", "rows"}};
  for (const Mistake& mistake : mistakes) {
    rows.push_back({names[mistake.truth], names[mistake.answer], format_count(mistake.rows)});
  }
  return "The most frequent confusions:\n" + format_table(rows, "llr");
}

std::string describe_confusion(const Scores& scores, const Names& names) {
  if (scores.confusion.empty()) return "";
  for (const bool numbered : {false, true}) {
    const std::string matrix = matrix_of(scores, names, numbered);
    if (display_width(matrix.substr(0, matrix.find('\n'))) > kScreenColumns) continue;
    return "Confusion matrix (a row for each true class, a column for each prediction):\n" + matrix;
  }
  return describe_mistakes(scores, names);
}

}  // namespace

std::string describe_classes(const Scores& scores) {
  if (scores.per_class.empty()) return "";
  const Names names = shown_names(scores.per_class);
  return describe_each(scores, names) + describe_confusion(scores, names);
}

}  // namespace gpurun
