#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace gpurun {

inline constexpr std::size_t kMarkedBytes = 64;

/// Which of 64 bytes matter to the cutting of a row; the first byte has the lowest bit.
struct ByteMarks {
  std::uint64_t delimiters = 0;
  std::uint64_t line_ends = 0;
  std::uint64_t quotes = 0;
  std::uint64_t blanks = 0;   ///< Spaces and control characters, and all of `foreign`.
  std::uint64_t foreign = 0;  ///< NUL, and what is not ASCII.
};

[[nodiscard]] inline ByteMarks marks_of(const char* bytes, char delimiter) {
  ByteMarks marks;
#ifdef __SSE2__
  // NOLINTBEGIN(portability-simd-intrinsics): the other branch is the portable one.
#pragma GCC unroll 4
  for (unsigned at = 0; at < kMarkedBytes; at += 16) {
    const __m128i part = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + at));
    const auto equal = [&](char c) { return _mm_cmpeq_epi8(part, _mm_set1_epi8(c)); };
    const auto below = [&](char c) { return _mm_cmplt_epi8(part, _mm_set1_epi8(c)); };
    const auto bits = [&](__m128i found) {
      return static_cast<std::uint64_t>(static_cast<unsigned>(_mm_movemask_epi8(found))) << at;
    };
    marks.delimiters |= bits(equal(delimiter));
    marks.line_ends |= bits(_mm_or_si128(equal('\n'), equal('\r')));
    marks.quotes |= bits(equal('"'));
    marks.blanks |= bits(below(' ' + 1));
    marks.foreign |= bits(below(1));
  }
  // NOLINTEND(portability-simd-intrinsics)
#else
  for (unsigned at = 0; at < kMarkedBytes; ++at) {
    const auto c = static_cast<signed char>(bytes[at]);
    const auto bit = [&](bool found) { return static_cast<std::uint64_t>(found) << at; };
    marks.delimiters |= bit(c == delimiter);
    marks.line_ends |= bit(c == '\n' || c == '\r');
    marks.quotes |= bit(c == '"');
    marks.blanks |= bit(c <= ' ');
    marks.foreign |= bit(c <= 0);
  }
#endif
  return marks;
}

}  // namespace gpurun
