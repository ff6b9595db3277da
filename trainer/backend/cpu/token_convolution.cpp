#include "trainer/backend/cpu/token_convolution.h"

#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/patches.h"

namespace gpurun::cpu {

TokenConvolution::TokenConvolution(const op::Convolve& o, const Binding& binding,
                                   const Scratch& scratch)
    : o_(o),
      embed_(*small_embedding(binding.program, o)),
      kernels_(&binding.kernels),
      scratch_(scratch),
      line_(whole_vectors(o.filters)),
      given_ids_(binding.at<std::int32_t>(embed_.ids)),
      embeddings_(binding.at(embed_.table)),
      weights_(binding.at(o.weights)),
      bias_(binding.at(o.bias)),
      in_order_(multiples(embed_.size, 1)) {}

float* TokenConvolution::table() const {
  return scratch_.shared() + o_.window.taps() * embed_.size * line_;
}

std::int32_t* TokenConvolution::ids() const {
  return reinterpret_cast<std::int32_t*>(table() + o_.window.taps() * embed_.vocabulary * line_);
}

void TokenConvolution::prepare() const {
  std::copy_n(given_ids_, embed_.tokens, ids());
  const Index size = embed_.size;
  const Index taps = o_.window.taps();
  for_each_slice(threads_for(taps * size * line_), taps, 1,
                 [&](int /*part*/, Index tap, Index /*count*/) {
                   float* const packed = scratch_.shared() + tap * size * line_;
                   kernels_->dense.pack_transposed(weights_ + tap * size, taps * size, size,
                                                   o_.filters, packed);
                   kernels_->dense.multiply({.m = embed_.vocabulary,
                                             .n = o_.filters,
                                             .k = size,
                                             .a = embeddings_,
                                             .a_rows = {.stride = size},
                                             .a_depth = in_order_.data(),
                                             .b = packed,
                                             .c = table() + tap * embed_.vocabulary * line_,
                                             .c_rows = {.stride = line_}});
                 });
}

void TokenConvolution::convolve(int part, Index first, Index rows, float* y) const {
  const WindowAxis slide = o_.window.width;
  const Index line = line_;
  const Index tap_floats = embed_.vocabulary * line;
  auto* const lines = reinterpret_cast<Index*>(scratch_.sums(part));
  Product sum{.n = o_.filters,
              .a_depth = lines,
              .b = table(),
              .b_stride = line,
              .c = y,
              .bias = bias_,
              .relu = o_.relu};
  for (Index row = first; row < first + rows; ++row) {
    const std::int32_t* const tokens = ids() + row * slide.input;
    for (Index cell = 0; cell < slide.output; ++cell, sum.c += sum.n) {
      const CellRange covered = covered_by(slide, cell);
      const Index count = std::max<Index>(covered.end - covered.begin, 0);
      for (Index i = 0; i < count; ++i)
        lines[i] = (covered.padding + i) * tap_floats + tokens[covered.begin + i] * line;
      sum.k = count;
      kernels_->add_lines(sum);
    }
  }
}

}  // namespace gpurun::cpu
