#pragma once

#include <algorithm>
#include <atomic>
#include <type_traits>

#include "trainer/backend/cpu/thread_pool.h"
#include "trainer/program/cpu_method.h"

// How the project's own loops use threads and vectors. A loop's body is a lambda, which is compiled
// once per instruction set and chosen at run time. It must capture by value: the compiler cannot
// keep in a register what a store might change.
namespace gpurun::cpu {

enum class InstructionSet { baseline, avx2, avx512 };

/// The widest that oneDNN uses too, so that ONEDNN_MAX_CPU_ISA limits both.
[[nodiscard]] InstructionSet instruction_set();

#if defined(__x86_64__)
template <typename Body>
[[gnu::target("avx2,fma"), gnu::flatten]] void with_avx2(Body body, Index begin, Index end) {
  body(begin, end);
}
template <typename Body>
[[gnu::target("avx512f,avx512vl,avx512bw,avx512dq,fma"), gnu::flatten]] void with_avx512(
    Body body, Index begin, Index end) {
  body(begin, end);
}
#endif

/// Calls body(begin, end) on this thread.
template <typename Body>
void vectorized(const Body& body, Index begin, Index end) {
#if defined(__x86_64__)
  const InstructionSet set = instruction_set();
  if (set == InstructionSet::avx512) return with_avx512(body, begin, end);
  if (set == InstructionSet::avx2) return with_avx2(body, begin, end);
#endif
  body(begin, end);
}

/// All threads, or one where waking the others would cost more than `work`, in simple operations.
[[nodiscard]] inline int threads_for(Index work) {
  constexpr Index kWorthThreads = 8192;
  return work < kWorthThreads ? 1 : ThreadPool::current().size();
}

/// Calls task(part) for each of `parts` parts, side by side.
template <typename Task>
void for_each_part(int parts, const Task& task) {
  if (parts == 1) return task(0);
  ThreadPool::current().run(
      parts, [](const void* erased, int part) { (*static_cast<const Task*>(erased))(part); },
      &task);
}

/// Calls task(part, first, count) on slices of [0, total), each in the first of `parts` parts to be
/// free. So a slow thread does less, and the result must not depend on `part`.
template <typename Task>
void for_each_slice(int parts, Index total, Index slice, const Task& task) {
  alignas(64) std::atomic<Index> next = 0;
  for_each_part(parts, [&](int part) {
    for (Index first = next.fetch_add(slice); first < total; first = next.fetch_add(slice)) {
      task(part, first, std::min(slice, total - first));
    }
  });
}

/// The same with task(part, first, count, next), where `next` is the start of that part's next
/// slice, or at least `total`.
template <typename Task>
void for_each_slice_with_next(int parts, Index total, Index slice, const Task& task) {
  alignas(64) std::atomic<Index> unclaimed = parts * slice;
  for_each_part(parts, [&](int part) {
    for (Index first = part * slice; first < total;) {
      const Index next = unclaimed.fetch_add(slice);
      task(part, first, std::min(slice, total - first), next);
      first = next;
    }
  });
}

/// Calls body(begin, end) on parts of [0, count), where one item costs `cost` simple operations.
/// The parts depend only on the thread count, so a rerun gives the same bytes.
template <typename Body>
void parallel_for(Index count, Index cost, const Body& body) {
  const int parts = threads_for(count * cost);
  for_each_part(
      parts, [&](int part) { vectorized(body, count * part / parts, count * (part + 1) / parts); });
}

/// Calls body(lanes, first, fresh) on blocks of `lanes` channels, a compile-time constant, so that
/// a block's sums stay in registers. Instead of a scalar tail, the last block overlaps the one
/// before: its lanes below `fresh` have been seen already.
template <typename Body>
void for_each_block(Index channels, const Body& body) {
  const auto sweep = [&](auto lanes) {
    for (Index done = 0; done < channels; done += lanes) {
      const Index first = std::min<Index>(done, channels - lanes);
      body(lanes, first, done - first);
    }
  };
  if (channels >= 16) return sweep(std::integral_constant<int, 16>{});
  if (channels >= 4) return sweep(std::integral_constant<int, 4>{});
  sweep(std::integral_constant<int, 1>{});
}

/// Calls body(constant) with the one of `Values` that equals `value`, to take a switch out of a
/// loop.
template <auto... Values, typename Value, typename Body>
void with_constant(Value value, const Body& body) {
  ((value == Values ? body(std::integral_constant<Value, Values>{}) : void()), ...);
}

}  // namespace gpurun::cpu
