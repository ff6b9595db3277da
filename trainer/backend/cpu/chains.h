#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "trainer/backend/cpu/tasks.h"

// A sum of gradients, an activation's slope and the sums over its columns often follow one another.
// The last of such a chain has the others done a block at a time, while that is in the cache. A
// convolution that comes before them does them all as its `Epilogue`. The three gradients of a
// `small_embedding` and its convolution make a chain too.
namespace gpurun::cpu {

/// The operations from `first` on that make a chain; or that one alone.
[[nodiscard]] std::span<const Operation> chain_from(const Binding& binding, std::size_t first);
/// For a chain of several.
[[nodiscard]] Task chain_task(std::span<const Operation> chain, const Binding& binding);

[[nodiscard]] LeadIn lead_in_of(const op::Activate& o, const Binding& binding);
[[nodiscard]] LeadIn lead_in_of(const op::ActivateBackward& o, const Binding& binding,
                                const LeadIn& lead_in);

/// Calls body(first, last) on blocks of the rows from `begin` to `end`, each after its `lead_in`.
template <typename Body>
void for_each_led_block(const LeadIn& lead_in, Index begin, Index end, Index width,
                        const Body& body) {
  if (!lead_in) return body(begin, end);
  constexpr Index kFloats = 2048;
  constexpr Index kLeastRows = 16;  // Each block's sums are added to the totals.
  const Index rows = std::max(kFloats / width, kLeastRows);
  for (Index first = begin; first < end; first += rows) {
    const Index last = std::min(first + rows, end);
    lead_in(first * width, last * width);
    body(first, last);
  }
}

}  // namespace gpurun::cpu
