#include "trainer/backend/cuda/tiling.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <random>

#include "trainer/backend/cuda/fallback_kernels.h"

namespace gpurun::cuda {
namespace {

const DeviceInfo kGridK1{.capability = 30, .multiprocessors = 1};
const DeviceInfo kGtx1070{.capability = 61, .multiprocessors = 15};
const DeviceInfo kH100{.capability = 90, .multiprocessors = 132};

TEST(Tiling, FollowsTheShapeAndTheCard) {
  const struct {
    ProductShape shape;
    DeviceInfo device;
    Tile tile;
    bool sliced;
  } cases[] = {
      {{4096, 4096, 4096, false, 8}, kH100, Tile::large, false},
      {{4096, 4096, 4096, false, 8}, kGridK1, Tile::small, false},
      {{256, 256, 108, false, 8}, kGtx1070, Tile::small, false},
      {{73728, 20, 25, true, 1}, kGtx1070, Tile::thin, false},
      {{73728, 64, 576, true, 1}, kGtx1070, Tile::small, false},
      {{288, 32, 100'352, true, 1000}, kH100, Tile::thin, true},
      {{288, 32, 100'352, true, 0}, kH100, Tile::small, false},
  };
  for (const auto& c : cases) {
    const Tiling tiling = choose_tiling(c.shape, c.device);
    EXPECT_STREQ(name_of(tiling.tile), name_of(c.tile)) << &c - cases;
    EXPECT_EQ(tiling.slices > 1, c.sliced) << &c - cases;
  }
}

TEST(Tiling, SlicesCoverKAndFitTheirRoom) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run has the same cases.
  const auto up_to = [&](unsigned bits) {
    return 1 + static_cast<std::int64_t>(random() >> (32 - 1 - random() % bits));
  };
  for (int i = 0; i < 2000; ++i) {
    const ProductShape shape{up_to(14), up_to(14), up_to(30), i % 2 == 0, up_to(12) - 1};
    const Tiling tiling = choose_tiling(shape, i % 3 == 0 ? kGridK1 : kH100, Tile::large);
    ASSERT_EQ(tiling.tile == Tile::large, i % 3 != 0);
    ASSERT_LE(tiling.slices, std::max<std::int64_t>(shape.most_slices, 1));
    ASSERT_LT((tiling.slices - 1) * tiling.slice_length, shape.k);
    ASSERT_GE(tiling.slices * tiling.slice_length, shape.k);
  }
}

TEST(Divisor, IsExactForEveryIndex) {
  constexpr std::uint64_t kLast = (1U << 31U) - 1;
  for (const std::uint64_t value :
       {1U, 2U, 3U, 7U, 28U, 641U, 65'535U, 65'536U, 65'537U, (1U << 30U) + 1, (1U << 31U) - 1}) {
    const kernel::Divisor divisor = divisor_of(static_cast<std::int64_t>(value));
    const std::uint64_t multiple = kLast / value * value;
    for (const std::uint64_t number :
         {std::uint64_t{0}, value - 1, value, multiple - 1, multiple, kLast})
      EXPECT_EQ(divisor.divide(static_cast<unsigned>(number)), number / value) << value;
  }
}

}  // namespace
}  // namespace gpurun::cuda
