#include "trainer/train/batch_order.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "common/core/shares.h"

namespace gpurun {
namespace {

using Rows = std::vector<std::uint32_t>;

/// Records that hold only their lengths, which range widely as those of texts do.
class BatchOrder : public testing::Test {
 protected:
  BatchOrder() : lengths_(1000), all_(lengths_.size()) {
    for (std::int32_t& length : lengths_)
      length = static_cast<std::int32_t>(5 + random_() % 10 * (random_() % 20));
    std::iota(all_.begin(), all_.end(), 0);
    records = {.format = {Encoding::packed, 1},
               .rows = std::ssize(lengths_),
               .inputs = std::as_bytes(std::span(lengths_))};
  }

  Rows draw(std::int64_t count) {
    std::ranges::shuffle(all_, random_);
    return {all_.begin(), all_.begin() + count};
  }

  /// The tokens of the worker that has the most, over the mean.
  [[nodiscard]] double imbalance(std::span<const std::uint32_t> rows, int workers) const {
    double most = 0;
    double total = 0;
    for (const std::int64_t share : divide_batch(std::ssize(rows), std::vector(workers, 1.0))) {
      double tokens = 0;
      for (const std::uint32_t row : rows.first(share)) tokens += lengths_[row];
      rows = rows.subspan(share);
      most = std::max(most, tokens);
      total += tokens;
    }
    return most * workers / total;
  }

  Records records;

 private:
  std::mt19937 random_{1};
  std::vector<std::int32_t> lengths_;
  Rows all_;
};

TEST_F(BatchOrder, KeepsTheRowsAndIgnoresTheirEarlierOrder) {
  for (std::int64_t count = 0; count < 70; ++count) {
    const Rows given = draw(count);
    Rows forwards = given;
    Rows backwards(given.rbegin(), given.rend());
    even_out_tokens(records, forwards);
    even_out_tokens(records, backwards);
    EXPECT_TRUE(std::ranges::is_permutation(forwards, given));
    EXPECT_EQ(forwards, backwards);
  }
}

TEST_F(BatchOrder, GivesWorkersAboutAsManyTokens) {
  constexpr int kBatches = 50;
  for (const int workers : {2, 3, 4, 6, 8}) {
    double shuffled = 0;
    double ordered = 0;
    for (int batch = 0; batch < kBatches; ++batch) {
      Rows rows = draw(96);
      shuffled += (imbalance(rows, workers) - 1) / kBatches;
      even_out_tokens(records, rows);
      ordered += (imbalance(rows, workers) - 1) / kBatches;
    }
    EXPECT_LT(ordered, shuffled / (workers % 3 == 0 ? 4 : 20)) << workers << " workers";
  }
}

}  // namespace
}  // namespace gpurun
