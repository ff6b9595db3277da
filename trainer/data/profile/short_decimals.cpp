#include "trainer/data/profile/row_batch.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#ifdef __x86_64__
#include <tmmintrin.h>
#endif

namespace gpurun {
namespace {

#ifdef __x86_64__

constexpr unsigned kLongest = 16;
static_assert(kLongest < kCellPadding);

/// How to read a cell of some size that has its mark at some place.
struct Form {
  std::array<std::int8_t, kLongest> digits{};   ///< Their places, flush right; -1 gives a zero.
  std::array<double, 2> divisors = {NAN, NAN};  ///< Without and with a minus sign.
};

/// By size and by the mark's place, which is the size if there is none. All longer cells share one
/// size more.
using Forms = std::array<std::array<Form, kLongest + 2>, kLongest + 2>;

constexpr Forms make_forms() {
  Forms forms{};
  for (unsigned size = 1; size <= kLongest; ++size) {
    for (unsigned mark = size == 1 ? 1 : 0; mark <= size; ++mark) {
      Form& form = forms[size][mark];
      form.digits.fill(-1);
      double power = 1;
      for (unsigned from = size, to = kLongest; from-- > 0;) {
        if (from != mark) form.digits[--to] = static_cast<std::int8_t>(from);
        if (from > mark) power *= 10;
      }
      form.divisors = {power, -power};
    }
  }
  return forms;
}

// NOLINTBEGIN(portability-simd-intrinsics): other processors take the general parser.

/// Neither a cell's size nor its form costs a branch. Up to 15 digits and their power of ten are
/// exact in a double, so one division rounds rightly; 16 digits have no mark, and are rounded once.
[[gnu::target("ssse3")]] bool parse_with_shuffles(RowBatch::Cells cells, char mark,
                                                  std::span<double> values) {
  static constexpr Forms kForms = make_forms();
  const auto load = [](const void* at) { return _mm_loadu_si128(static_cast<const __m128i*>(at)); };
  std::uint32_t seen_decimals = 0;  // Bit n + 1 for n decimals.
  for (std::size_t row = 0; row < values.size(); ++row) {
    const std::string_view cell = cells[row];
    const char* const start = cell.data();
    const unsigned negative = *start == '-' ? 1 : 0;
    // An empty cell may have a minus sign after it, and then counts as too long.
    const unsigned size = std::min(static_cast<unsigned>(cell.size()) - negative, kLongest + 1);
    const __m128i text = load(start + negative);
    const auto marks =
        static_cast<unsigned>(_mm_movemask_epi8(_mm_cmpeq_epi8(text, _mm_set1_epi8(mark))));
    const auto place = static_cast<unsigned>(std::countr_zero(marks | 1U << size));
    const Form& form = kForms[size][place];
    seen_decimals |= 1U << (size - place);
    const __m128i digits =
        _mm_shuffle_epi8(_mm_xor_si128(text, _mm_set1_epi8('0')), load(form.digits.data()));
    // Neighbours merge into numbers of two digits, then four, then eight.
    const __m128i twos = _mm_maddubs_epi16(digits, _mm_set1_epi16(0x010a));
    const __m128i fours = _mm_madd_epi16(twos, _mm_set1_epi32(0x00010064));
    const __m128i eights =
        _mm_madd_epi16(_mm_packs_epi32(fours, fours), _mm_set1_epi32(0x00012710));
    const __m128d halves = _mm_cvtepi32_pd(eights);
    const double value = (halves[0] * 1e8 + halves[1]) / form.divisors[negative];
    const bool valid = _mm_movemask_epi8(_mm_adds_epu8(digits, _mm_set1_epi8(0x80 - 10))) == 0;
    values[row] = valid ? value : NAN;
  }
  return (seen_decimals & 1U << 4U) != 0;
}

// NOLINTEND(portability-simd-intrinsics)

#endif

}  // namespace

bool parse_short_decimals([[maybe_unused]] RowBatch::Cells cells, [[maybe_unused]] char mark,
                          std::span<double> values) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("ssse3")) return parse_with_shuffles(cells, mark, values);
#endif
  std::ranges::fill(values, NAN);
  return false;
}

}  // namespace gpurun
