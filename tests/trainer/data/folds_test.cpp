#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/core/random.h"
#include "trainer/data/split.h"

namespace gpurun {
namespace {

DataRequest with_folds(std::int64_t folds, std::uint64_t seed, bool by_group = false) {
  DataRequest request{.seed = seed};
  request.spec.validation.folds = folds;
  if (by_group) request.spec.validation.by = ValidationSpec::By::group;
  return request;
}

/// By how many rows the largest of the folds exceeds the smallest.
std::int64_t unevenness(const std::string& row_folds, std::int64_t folds) {
  std::vector<std::int64_t> sizes;
  for (int fold = 1; fold <= folds; ++fold) sizes.push_back(std::ranges::count(row_folds, fold));
  return std::ranges::max(sizes) - std::ranges::min(sizes);
}

TEST(Folds, ShareTheRowsAndEachClassToWithinOne) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    Random random(seed, RandomStream::shuffle);
    const std::int64_t folds = 2 + random.below(9);
    std::vector<std::int32_t> classes(folds + random.below(300));
    for (std::int32_t& label : classes)
      label = static_cast<std::int32_t>(random.below(1 + random.below(12)));
    const std::string all = assign_folds(with_folds(folds, seed), {std::ssize(classes), classes});
    EXPECT_LE(unevenness(all, folds), 1) << seed;
    std::map<std::int32_t, std::string> by_class;
    for (std::size_t row = 0; row < all.size(); ++row) by_class[classes[row]] += all[row];
    for (const auto& [label, own] : by_class) EXPECT_LE(unevenness(own, folds), 1) << seed;
  }
}

TEST(Folds, AreDrawnByTheSeed) {
  const std::string first = assign_folds(with_folds(5, 1), {.rows = 100});
  EXPECT_EQ(first, assign_folds(with_folds(5, 1), {.rows = 100}));
  EXPECT_NE(first, assign_folds(with_folds(5, 2), {.rows = 100}));
}

TEST(Folds, KeepGroupsWholeAndNoFoldEmpty) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    Random random(seed, RandomStream::shuffle);
    const std::int64_t folds = 2 + random.below(5);
    std::vector<double> keys;
    std::vector<std::int32_t> classes;
    for (std::int64_t group = folds + random.below(20); group-- > 0;) {
      for (std::uint32_t row = 1 + random.below(30); row-- > 0;) {
        keys.push_back(static_cast<double>(group));
        classes.push_back(static_cast<std::int32_t>(random.below(3)));
      }
    }
    const std::string all =
        assign_folds(with_folds(folds, seed, true), {std::ssize(keys), classes, keys});
    std::map<double, char> fold_of;
    for (std::size_t row = 0; row < all.size(); ++row)
      EXPECT_EQ(fold_of.try_emplace(keys[row], all[row]).first->second, all[row]) << seed;
    EXPECT_EQ(std::ssize(std::set(all.begin(), all.end())), folds) << seed;
    EXPECT_LE(unevenness(all, folds), 40) << seed;
  }
}

TEST(Folds, SpreadTheGroupsOfARareClass) {
  std::vector<double> keys;
  std::vector<std::int32_t> classes;
  for (int row = 0; row < 400; ++row) {
    keys.push_back(row % 40);
    classes.push_back(row % 40 < 4 ? 1 : 0);
  }
  const std::string all = assign_folds(with_folds(4, 0, true), {400, classes, keys});
  EXPECT_EQ(std::set(all.begin(), all.begin() + 4).size(), 4U);
}

TEST(Folds, KeepCopiesTogetherUnlessTheyAreAKindOfRow) {
  std::vector<std::uint64_t> hashes(300);  // The last hundred are alike.
  for (std::size_t row = 0; row < 200; ++row) hashes[row] = 1 + row % 100;
  const std::string all =
      assign_folds(with_folds(5, 0), {.rows = 300, .hash_inputs = [&] { return hashes; }});
  EXPECT_EQ(all.substr(0, 100), all.substr(100, 100));
  EXPECT_EQ(unevenness(all.substr(200), 5), 0);
}

}  // namespace
}  // namespace gpurun
