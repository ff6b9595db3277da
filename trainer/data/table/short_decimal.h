#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace gpurun {

/// How many bytes after a cell `short_decimal` may look at.
inline constexpr std::size_t kCellPadding = 8;

/// One to eight characters, which are digits and at most one decimal mark.
struct DigitRun {
  std::uint64_t digits = 0;
  int decimals = -1;  ///< After the mark; -1 without one.
  bool valid = false;
};

/// Treats the characters as the bytes of one word, so that their number costs no branch.
[[nodiscard]] inline DigitRun digit_run(const char* start, std::size_t size, char mark) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kEach = 0x0101010101010101U;
  std::uint64_t word = 0;
  std::memcpy(&word, start, sizeof word);
  word = (word ^ kEach * '0') << (64 - 8 * size);  // The digits' values, after leading zeros.
  DigitRun run;
  const std::uint64_t unlike = word ^ kEach * static_cast<unsigned char>(mark ^ '0');
  if (const std::uint64_t marks = (unlike - kEach) & ~unlike & kEach * 0x80; marks != 0) {
    const std::uint64_t through_mark = marks ^ (marks - 1);
    word = (word & ~through_mark) | ((word << 8U) & through_mark);
    run.decimals = 7 - std::countr_zero(marks) / 8;
  }
  run.valid = (((word + kEach * (0x80 - 10)) | word) & kEach * 0x80) == 0;
  // Neighbours merge into numbers of two digits, then four, then eight.
  word = (word * 10 + (word >> 8U)) & 0x00ff00ff00ff00ffU;
  word = (word * 100 + (word >> 16U)) & 0x0000ffff0000ffffU;
  run.digits = (word * 10'000 + (word >> 32U)) & 0xffffffffU;
  return run;
}

/// The value of a cell such as "-123.45" with up to 16 characters after its sign; else NaN.
/// The digits and their power of ten are exact in a double, so one division rounds rightly.
[[nodiscard]] inline double short_decimal(std::string_view cell, char mark) {
  static constexpr std::array kPowers = {1e0, 1e0, 1e1,  1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                         1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  if (cell.empty()) return NAN;
  const std::uint64_t negative = cell.front() == '-' ? 1 : 0;
  const char* const start = cell.data() + negative;
  const std::size_t size = cell.size() - negative;
  DigitRun run;
  if (size - 1 < 8) {
    run = digit_run(start, size, mark);
    if (size == 1 && run.decimals == 0) return NAN;
  } else if (size - 1 < 16) {
    const DigitRun head = digit_run(start, size - 8, mark);
    run = digit_run(start + size - 8, 8, mark);
    run.valid = run.valid && head.valid && (head.decimals < 0 || run.decimals < 0);
    run.digits += head.digits * (run.decimals < 0 ? 100'000'000 : 10'000'000);
    if (head.decimals >= 0) run.decimals = head.decimals + 8;
  }
  if (!run.valid) return NAN;
  const double value =
      static_cast<double>(static_cast<std::int64_t>(run.digits)) / kPowers[run.decimals + 1];
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) | negative << 63U);
}

}  // namespace gpurun
