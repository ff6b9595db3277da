#pragma once

#include "trainer/backend/cpu/kernels/vectors.h"

namespace gpurun::cpu {

/// The cells of a window that lie in the image.
struct PoolCells {
  const float* first;
  Index lines, columns;
  Index first_tap;
};

/// `Vectors` vectors of channels from `channel` on. Instead of a short tail, the last overlaps the
/// one before. Only if there is none is it cut short.
template <typename Set, int Vectors>
[[gnu::always_inline]] inline void max_of_cells(const Window& w, const PoolCells& cells,
                                                Index channel, float* y, std::int32_t* choice) {
  using Vector = decltype(load<Set>(nullptr));
  using Taps = decltype(Vector{} < Vector{});
  const bool narrow = Vectors == 1 && w.channels < Set::kLanes;
  std::array<Index, Vectors> at;
  std::array<Vector, Vectors> best;
  std::array<Taps, Vectors> chosen;
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) {
    at[v] = narrow ? 0 : std::min(channel + v * Set::kLanes, w.channels - Set::kLanes);
    best[v] = Vector{} - __builtin_inff();
    chosen[v] = Taps{} + static_cast<int>(cells.first_tap);
  }
  for (Index i = 0; i < cells.lines; ++i) {
    const float* cell = cells.first + i * w.width.input * w.channels;
    Taps tap = Taps{} + static_cast<int>(cells.first_tap + i * w.width.size);
    for (Index j = 0; j < cells.columns; ++j, cell += w.channels, tap += 1) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        const Vector value = narrow ? Set::load_first(cell, w.channels) : load<Set>(cell + at[v]);
        // The first NaN wins, and stays.
        // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself.
        const Taps loses = (value <= best[v]) | (best[v] != best[v]);
        best[v] = loses ? best[v] : value;
        chosen[v] = loses ? chosen[v] : tap;
      }
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) {
    narrow ? Set::store_first(y, best[v], w.channels) : store<Set>(y + at[v], best[v]);
    if (choice == nullptr) continue;
    std::memcpy(choice + at[v], &chosen[v], narrow ? w.channels * sizeof(*choice) : sizeof(Taps));
  }
}

template <typename Set>
void max_pool(const Window& given, Index begin, Index end, const float* x, float* y,
              std::int32_t* choice) {
  const Window w = given;  // The compiler knows that no store changes this copy.
  for (Index line = begin; line < end; ++line) {
    const float* const row = x + line / w.height.output * w.input_cells() * w.channels;
    const CellRange down = covered_by(w.height, line % w.height.output);
    for (Index column = 0; column < w.width.output; ++column) {
      const CellRange across = covered_by(w.width, column);
      const PoolCells cells{row + (down.begin * w.width.input + across.begin) * w.channels,
                            down.end - down.begin, across.end - across.begin,
                            down.padding * w.width.size + across.padding};
      const Index at = (line * w.width.output + column) * w.channels;
      std::int32_t* const taps = choice != nullptr ? choice + at : nullptr;
      for (Index channel = 0; channel < w.channels; channel += 4 * Set::kLanes) {
        const Index vectors = divide_up(w.channels - channel, Set::kLanes);
        if (vectors == 1) max_of_cells<Set, 1>(w, cells, channel, y + at, taps);
        if (vectors == 2) max_of_cells<Set, 2>(w, cells, channel, y + at, taps);
        if (vectors == 3) max_of_cells<Set, 3>(w, cells, channel, y + at, taps);
        if (vectors >= 4) max_of_cells<Set, 4>(w, cells, channel, y + at, taps);
      }
    }
  }
}

}  // namespace gpurun::cpu
