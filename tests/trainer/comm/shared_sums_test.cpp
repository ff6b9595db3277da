#include "trainer/comm/shared_sums.h"

#include <gtest/gtest.h>

#include <thread>
#include <utility>
#include <vector>

#include "common/core/error.h"

namespace gpurun {
namespace {

/// Calls `work(sums, rank)` on a thread for each rank.
template <typename Work>
void on_ranks(int size, const Work& work) {
  std::vector<std::byte> buffers(size * SharedSums::kBufferBytes);
  std::vector<SharedSums> sums;
  sums.reserve(size);
  for (int rank = 0; rank < size; ++rank)
    sums.emplace_back(buffers.data(), rank, size, [](int) { return true; });
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank)
    threads.emplace_back([&, rank] { work(sums[rank], rank); });
}

template <typename T>
void expect_sum(SharedSums& sums, int rank, int size, int count) {
  std::vector<T> values(count);
  std::vector<T> expected(count);
  const int ranks_added = size * (size + 1) / 2;
  for (int i = 0; i < count; ++i) {
    values[i] = static_cast<T>((rank + 1) * (i % 1001));
    expected[i] = static_cast<T>(ranks_added * (i % 1001));
  }
  sums.sum(std::span(values));
  EXPECT_TRUE(values == expected) << count << " values on rank " << rank << " of " << size;
}

TEST(SharedSums, AddUpAnyCountOfEitherTypeInTurn) {
  for (const int size : {2, 3, 7}) {
    on_ranks(size, [size](SharedSums& sums, int rank) {
      for (const int count : {0, 1, 5, 300'001, 2, 131'072}) {
        expect_sum<float>(sums, rank, size, count);
        expect_sum<double>(sums, rank, size, count);
      }
      for (int round = 0; round < 300; ++round) expect_sum<float>(sums, rank, size, round % 9);
    });
  }
}

TEST(SharedSums, ScatterAndGatherMakeASum) {
  for (const int size : {2, 3}) {
    on_ranks(size, [size](SharedSums& sums, int rank) {
      for (const int each : {1, 200'001, 64}) {
        std::vector<float> values(static_cast<std::size_t>(each) * size);
        std::vector<float> scattered = values;
        std::vector<float> gathered = values;
        const int ranks_added = size * (size + 1) / 2;
        for (int i = 0; i < each * size; ++i) {
          values[i] = static_cast<float>((rank + 1) * (i % 1001));
          gathered[i] = static_cast<float>(ranks_added * (i % 1001));
          scattered[i] = i / each == rank ? gathered[i] : values[i];
        }
        sums.run(CollectiveKind::reduce_scatter, values);
        EXPECT_TRUE(values == scattered);
        sums.run(CollectiveKind::all_gather, values);
        EXPECT_TRUE(values == gathered);
        expect_sum<float>(sums, rank, size, each);
      }
    });
  }
}

TEST(SharedSums, TheLastPiecesMayFallShort) {
  on_ranks(4, [](SharedSums& sums, int rank) {
    for (const int count : {1, 5, 300'001}) {
      std::vector<BFloat16> values(count, {math::to_bfloat16(static_cast<float>(rank + 1))});
      sums.run(CollectiveKind::reduce_scatter, values);
      sums.run(CollectiveKind::all_gather, values);
      EXPECT_EQ(std::ranges::count(values, math::to_bfloat16(10), &BFloat16::bits), count);
    }
  });
}

void expect_broadcast(SharedSums& sums, int rank, std::size_t count) {
  std::vector<std::byte> expected(count);
  for (std::size_t i = 0; i < count; ++i) expected[i] = static_cast<std::byte>((count + i) % 251);
  std::vector<std::byte> bytes = rank == 0 ? expected : std::vector<std::byte>(count);
  sums.broadcast(bytes);
  EXPECT_TRUE(bytes == expected) << count << " bytes on rank " << rank;
}

TEST(SharedSums, BroadcastAnyCountBetweenSums) {
  constexpr std::size_t kTray = SharedSums::kBufferBytes;
  for (const int size : {2, 5}) {
    on_ranks(size, [size](SharedSums& sums, int rank) {
      for (const std::size_t count : {0UL, 1UL, kTray - 64, kTray, 5 * kTray + 3}) {
        expect_broadcast(sums, rank, count);
        expect_sum<float>(sums, rank, size, 200'000);
      }
      for (int round = 0; round < 300; ++round) {
        expect_broadcast(sums, rank, round);
        expect_sum<float>(sums, rank, size, round % 9);
      }
    });
  }
}

TEST(SharedSums, ARankThatLeavesAfterItsLastMeetingIsNotMissed) {
  std::vector<std::byte> buffers(2 * SharedSums::kBufferBytes);
  SharedSums late(buffers.data(), 1, 2, [](int) { return true; });
  // Between the end of rank 0's nap and its question, rank 1 comes and goes.
  SharedSums early(buffers.data(), 0, 2, [&, met = false](int) mutable {
    if (!std::exchange(met, true)) late.barrier();
    return false;
  });
  {
    SharedSums first(buffers.data(), 0, 2, [](int) { return true; });
    const std::jthread other([&] { late.barrier(); });
    first.barrier();
  }
  EXPECT_NO_THROW(early.barrier());
  EXPECT_THROW(early.barrier(), Error);
}

}  // namespace
}  // namespace gpurun
