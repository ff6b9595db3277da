#include "trainer/data/tokenizers/subword/precompiled.h"

#include <cstring>

#include "trainer/data/tokenizers/subword/unicode.h"

namespace gpurun::subword {
namespace {

std::string from_base64(const Setting& setting) {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string_view text = setting.text(kMostFileBytes);
  while (text.ends_with('=')) text.remove_suffix(1);
  std::string bytes;
  std::uint32_t bits = 0;
  int count = 0;
  for (const char mark : text) {
    const std::size_t digit = kAlphabet.find(mark);
    if (digit == std::string_view::npos) setting.refuse("it is not Base64");
    bits = bits << 6 | digit;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

// The fields of a unit of the double array.
constexpr std::uint32_t kLeafBit = 1U << 31;
std::uint32_t unit_offset(std::uint32_t unit) { return unit >> 10 << ((unit & 0x200) >> 6); }
std::uint32_t unit_label(std::uint32_t unit) { return unit & (kLeafBit | 0xff); }
bool unit_has_leaf(std::uint32_t unit) { return (unit & 0x100) != 0; }

}  // namespace

Precompiled::Precompiled(const Setting& step) : where_(step.where()) {
  step.allow({"precompiled_charsmap"});
  const std::string bytes = from_base64(step["precompiled_charsmap"]);
  std::uint32_t size = 0;
  if (bytes.size() >= sizeof size) std::memcpy(&size, bytes.data(), sizeof size);
  if (size == 0 || size % sizeof size != 0 || size > bytes.size() - sizeof size) {
    step.refuse("its table is cut short");
  }
  units_.resize(size / sizeof size);
  std::memcpy(units_.data(), bytes.data() + sizeof size, size);
  texts_ = bytes.substr(sizeof size + size);
  if (!is_utf8(texts_)) step.refuse("its replacements are not UTF-8");
}

std::optional<std::string_view> Precompiled::find(std::string_view key) const {
  std::uint32_t at = unit_offset(units_.front());
  for (const unsigned char byte : key) {
    at ^= byte;
    if (byte == 0 || at >= units_.size() || unit_label(units_[at]) != byte) break;
    const std::uint32_t unit = units_[at];
    at ^= unit_offset(unit);
    if (!unit_has_leaf(unit)) continue;
    const std::size_t start = at < units_.size() ? units_[at] & ~kLeafBit : texts_.size();
    if (start >= texts_.size() || is_continuation(texts_[start])) {
      refuse_file(where_, "its table points to no replacement for " + shown(key));
    }
    return texts_.c_str() + start;
  }
  return std::nullopt;
}

std::string Precompiled::operator()(std::string_view text, const GrowthLimit& limit) const {
  // SentencePiece takes the longest key. This is what `tokenizers` does instead.
  constexpr std::size_t kLongestWholeGrapheme = 5;
  std::string result;
  result.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = grapheme_end(text, at);
    if (end - at <= kLongestWholeGrapheme) {
      if (const auto whole = find(text.substr(at, end - at))) {
        limit.check(result.append(*whole).size());
        at = end;
      }
    }
    while (at < end) {
      const std::size_t start = at;
      next_code(text, at);
      const std::string_view character = text.substr(start, at - start);
      limit.check(result.append(find(character).value_or(character)).size());
    }
  }
  return result;
}

}  // namespace gpurun::subword
