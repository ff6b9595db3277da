#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "common/text/escape.h"
#include "runner/report/class_scores.h"
#include "runner/report/result_checks.h"

namespace gpurun {
namespace {

using testing::HasSubstr;
using testing::Not;
using Matrix = std::vector<std::vector<std::int64_t>>;

Scores scores_of(const Matrix& confusion, const std::string& prefix = "c") {
  Scores scores{.confusion = confusion};
  double hits = 0;
  for (std::size_t c = 0; c < confusion.size(); ++c) {
    ClassScore score{.name = prefix + std::to_string(c)};
    std::int64_t answered = 0;
    for (std::size_t other = 0; other < confusion.size(); ++other) {
      score.rows += confusion[c][other];
      answered += confusion[other][c];
    }
    const auto right = static_cast<double>(confusion[c][c]);
    if (right > 0) score.precision = right / static_cast<double>(answered);
    if (right > 0) score.recall = right / static_cast<double>(score.rows);
    hits += right;
    scores.rows += score.rows;
    scores.per_class.push_back(score);
  }
  scores.accuracy = hits / static_cast<double>(scores.rows);
  return scores;
}

Matrix diagonal(std::size_t classes) {
  Matrix matrix(classes, std::vector<std::int64_t>(classes));
  for (std::size_t c = 0; c < classes; ++c) matrix[c][c] = 100;
  return matrix;
}

std::string cause_of(const Scores& scores) {
  return check_predictions(scores).value_or(Notice{}).cause;
}

std::size_t widest_line(const std::string& text) {
  std::size_t widest = 0;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) widest = std::max(widest, display_width(line));
  return widest;
}

TEST(Verdict, WarnsOfAModelWithOneAnswer) {
  Scores scores = scores_of({{0, 2}, {0, 3}});
  const Notice warning = check_predictions(scores).value_or(Notice{});
  EXPECT_EQ(warning.message, "the model answers 'c1' for all 5 rows");
  scores.confusion.clear();  // As with very many classes.
  EXPECT_EQ(check_predictions(scores), warning);
}

TEST(Verdict, ComparesAModelWithTheMajority) {
  const std::pair<Matrix, std::string> cases[] = {
      {{{0, 0}, {0, 5}}, ""},  // One class is all that there is.
      {{{1, 1}, {0, 3}}, ""},
      {{{1, 0}, {0, 1}}, ""},
      {{{1, 1}, {1, 2}}, "no_better_than_majority"},
      {{{260, 240}, {240, 260}}, "no_better_than_majority"},  // A lead that chance explains.
      {{{2600, 2400}, {2400, 2600}}, ""},
      {{{988, 2}, {4, 6}}, ""},
      {{{900, 90}, {1, 9}}, "no_better_than_majority"}};
  for (const auto& [confusion, cause] : cases) {
    EXPECT_EQ(cause_of(scores_of(confusion)), cause) << testing::PrintToString(confusion);
  }
}

TEST(Verdict, ComparesARegressionWithTheMean) {
  EXPECT_EQ(cause_of({.rows = 100, .r2 = -0.4}), "no_better_than_mean");
  EXPECT_EQ(cause_of({.rows = 100, .r2 = 0.02}), "no_better_than_mean");
  EXPECT_EQ(cause_of({.rows = 10'000, .r2 = 0.02}), "");
  EXPECT_EQ(cause_of({.rows = 3, .r2 = 0.6}), "");
  EXPECT_EQ(cause_of({.rows = 100, .rmse = 0}), "");
}

TEST(ClassScores, TheMatrixHasTrueClassesInRows) {
  EXPECT_THAT(describe_classes(scores_of({{1200, 3}, {45, 6}})),
              HasSubstr("         c0  c1\n  c0  1,200   3\n  c1     45   6\n"));
}

TEST(ClassScores, LongNamesAreShortenedAndColumnsNumbered) {
  std::string name;
  for (int i = 0; i < 200; ++i) name += "é";
  const std::string text = describe_classes(scores_of(diagonal(10), name));
  EXPECT_LE(widest_line(text), 100);
  EXPECT_THAT(text, HasSubstr("#9  #10\n"));
  EXPECT_THAT(text, HasSubstr("éé...éé"));
  EXPECT_THAT(text, Not(HasSubstr("\\x")));
}

TEST(ClassScores, ManyClassesGetTheirLargestMistakes) {
  Matrix confusion = diagonal(60);
  confusion[41][7] = 12;
  confusion[3][59] = 30;
  const std::string text = describe_classes(scores_of(confusion));
  EXPECT_LE(widest_line(text), 100);
  EXPECT_THAT(text, HasSubstr("  c3     c59             30\n  c41    c7              12\n"));
}

}  // namespace
}  // namespace gpurun
