#include "trainer/backend/cpu/patches.h"

#include <algorithm>

namespace gpurun::cpu {

Patches::Patches(const Window& of, Index slice)
    : window(of),
      run(of.width.size * of.channels),
      line(padded(of.width) * of.channels),
      image(padded(of.height) * line),
      row_input(of.input_cells() * of.channels) {
  for (Index row = 0; row < slice; ++row) {
    for (Index i = 0; i < of.height.output; ++i) {
      for (Index j = 0; j < of.width.output; ++j) {
        cells.push_back(row * image + i * of.height.stride * line +
                        j * of.width.stride * of.channels);
      }
    }
  }
  for (Index i = 0; i < of.height.size; ++i) {
    for (Index j = 0; j < run; ++j) taps.push_back(i * line + j);
  }
}

const float* Patches::pad(const float* x, Index rows, float* room) const {
  if (image == row_input) return x;
  const Index width = window.width.input * window.channels;
  const Index corner = window.height.pad * line + window.width.pad * window.channels;
  float* done = room;
  for (Index row = 0; row < rows; ++row) {
    for (Index i = 0; i < window.height.input; ++i, x += width) {
      float* start = room + row * image + corner + i * line;
      std::fill(done, start, 0.0F);
      done = std::copy_n(x, width, start);
    }
  }
  std::fill(done, room + rows * image, 0.0F);
  return room;
}

void Patches::crop(const float* from, Index rows, float* x) const {
  const Index width = window.width.input * window.channels;
  const Index corner = window.height.pad * line + window.width.pad * window.channels;
  for (Index row = 0; row < rows; ++row) {
    for (Index i = 0; i < window.height.input; ++i) {
      x = std::copy_n(from + row * image + corner + i * line, width, x);
    }
  }
}

std::vector<Index> multiples(Index count, Index step) {
  std::vector<Index> all;
  all.reserve(static_cast<std::size_t>(count));
  for (Index i = 0; i < count; ++i) all.push_back(i * step);
  return all;
}

}  // namespace gpurun::cpu
