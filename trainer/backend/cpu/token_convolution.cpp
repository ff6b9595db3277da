#include "trainer/backend/cpu/token_convolution.h"

#include "trainer/backend/arithmetic/activations.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/patches.h"

namespace gpurun::cpu {
namespace {

void add_line(const float* __restrict terms, Index count, float* __restrict sums) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) sums[i] += terms[i];
}

}  // namespace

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

void TokenConvolution::convolve(Index first, Index rows, float* y) const {
  const auto windows = [y, first, slide = o_.window.width, filters = o_.filters, relu = o_.relu,
                        line = line_, vocabulary = embed_.vocabulary, bias = bias_, table = table(),
                        ids = ids()](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      for (Index cell = 0; cell < slide.output; ++cell) {
        const Index start = cell * slide.stride - slide.pad;
        const Index first_tap = std::max<Index>(-start, 0);
        const Index end_tap = std::min(slide.size, slide.input - start);
        float* const result = y + ((row - first) * slide.output + cell) * filters;
#pragma omp simd
        for (Index i = 0; i < filters; ++i) result[i] = bias != nullptr ? bias[i] : 0.0F;
        for (Index tap = first_tap; tap < end_tap; ++tap) {
          const Index token = ids[row * slide.input + start + tap];
          add_line(table + (tap * vocabulary + token) * line, filters, result);
        }
        if (!relu) continue;
#pragma omp simd
        for (Index i = 0; i < filters; ++i) result[i] = math::activate(Activation::relu, result[i]);
      }
    }
  };
  vectorized(windows, first, first + rows);
}

}  // namespace gpurun::cpu
