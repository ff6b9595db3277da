#include "trainer/state/slices.h"

#include <gtest/gtest.h>

#include <numeric>

namespace gpurun {
namespace {

TEST(Slices, ReorderAConvolutionAsAWholeWould) {
  // Filters that do not divide a slice, and one that is larger than a slice.
  for (const std::int64_t channels : {700, 20'000}) {
    const Parameter parameter{.shape = {50, channels, 3, 3}, .channels_last = true};
    std::vector<float> values(parameter.count());
    std::iota(values.begin(), values.end(), 0.0F);
    const std::vector<float> original = values;
    std::int64_t covered = 0;
    for (const Slice& slice : slices_of(parameter)) {
      ASSERT_EQ(slice.first, covered);
      ASSERT_LE(slice.count * 4, std::max(kSliceBytes, channels * 9 * 4));
      covered += slice.count;
      to_memory_layout(parameter, std::span(values).subspan(slice.first, slice.count));
    }
    ASSERT_EQ(covered, parameter.count());
    constexpr std::int64_t kFilter = 41;
    constexpr std::int64_t kChannel = 123;
    constexpr std::int64_t kTap = 5;
    EXPECT_EQ(values[(kFilter * 9 + kTap) * channels + kChannel],
              original[(kFilter * channels + kChannel) * 9 + kTap]);
    to_pytorch_layout(parameter, values);
    EXPECT_TRUE(values == original);
  }
}

}  // namespace
}  // namespace gpurun
