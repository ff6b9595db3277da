#include "trainer/backend/cpu/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>

#include "trainer/backend/cpu/loops.h"

namespace gpurun::cpu {
namespace {

using std::chrono::milliseconds;

double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

TEST(ThreadPool, PassesOnAFailureOnceAllPartsHaveEnded) {
  ThreadPool pool(3);
  pool.enter();
  for (const int failing : {0, 2}) {
    std::atomic<int> ended = 0;
    const auto task = [&](int part) {
      if (part == failing) throw std::bad_alloc();
      std::this_thread::sleep_for(milliseconds(2));
      ++ended;
    };
    EXPECT_THROW(for_each_part(3, task), std::bad_alloc);
    EXPECT_EQ(ended, 2);
  }
  EXPECT_NO_THROW(for_each_part(3, [](int) {}));
}

TEST(ThreadPool, DoesEachPartOnceWhetherItsThreadsAreAwakeOrNot) {
  ThreadPool pool(4);
  pool.enter();
  for (int round = 0; round < 4000; ++round) {
    if (round % 500 == 0) std::this_thread::sleep_for(milliseconds(5));
    const int parts = 1 + round % 4;
    std::array<int, 4> calls{};
    for_each_part(parts, [&](int part) { ++calls.at(part); });
    for (int part = 0; part < 4; ++part) ASSERT_EQ(calls.at(part), part < parts ? 1 : 0);
  }
}

TEST(ThreadPool, WakesItsThreadsAndWaitsForThem) {
  ThreadPool pool(3);
  pool.enter();
  std::this_thread::sleep_for(milliseconds(20));
  std::atomic<int> begun = 0;
  std::atomic<int> met = 0;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  for_each_part(3, [&](int part) {
    ++begun;
    while (begun < 3 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    const bool side_by_side = begun == 3;
    std::this_thread::sleep_for(milliseconds(10 * part));
    if (side_by_side) ++met;
  });
  EXPECT_EQ(met, 3);
}

TEST(ThreadPool, SleepsInAPause) {
  const ThreadPool pool(3);
  const double before = processor_seconds();
  std::this_thread::sleep_for(milliseconds(200));
  EXPECT_LT(processor_seconds() - before, 0.05);
}

TEST(ThreadPool, DoesNotSpinForAThreadThatHasNoCore) {
  std::thread([] {
    cpu_set_t one{};
    CPU_SET(::sched_getcpu(), &one);
    ASSERT_EQ(::sched_setaffinity(0, sizeof(one), &one), 0);
    ThreadPool pool(2);
    pool.enter();
    const double before = processor_seconds();
    for (int round = 0; round < 2000; ++round) for_each_part(2, [](int /*part*/) {});
    // To spin until the scheduler steps in would take a millisecond or more each round.
    EXPECT_LT(processor_seconds() - before, 0.2);
  }).join();
}

}  // namespace
}  // namespace gpurun::cpu
