#include "trainer/comm/shared_sums.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

namespace gpurun {
namespace {

/// Calls `work(sums, rank)` on a thread for each rank.
template <typename Work>
void on_ranks(int size, const std::function<void()>& while_waiting, const Work& work) {
  std::vector<std::byte> trays(size * SharedSums::kTrayBytes);
  std::vector<SharedSums> sums;
  sums.reserve(size);
  for (int rank = 0; rank < size; ++rank)
    sums.emplace_back(trays.data(), rank, size, while_waiting);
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
    on_ranks(
        size, [] {},
        [size](SharedSums& sums, int rank) {
          for (const int count : {0, 1, 5, 300'001, 2, 131'072}) {
            expect_sum<float>(sums, rank, size, count);
            expect_sum<double>(sums, rank, size, count);
          }
          for (int round = 0; round < 300; ++round) expect_sum<float>(sums, rank, size, round % 9);
        });
  }
}

TEST(SharedSums, LetOtherWorkGoOnWhileARankIsLate) {
  std::atomic<bool> called = false;
  on_ranks(
      2, [&] { called = true; },
      [&](SharedSums& sums, int rank) {
        for (int tries = 0; rank == 1 && !called && tries < 10'000; ++tries) {
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        expect_sum<float>(sums, rank, 2, 3);
      });
  EXPECT_TRUE(called);
}

}  // namespace
}  // namespace gpurun
