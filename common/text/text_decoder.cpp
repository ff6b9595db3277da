#include "common/text/text_decoder.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "common/core/error.h"
#include "common/text/utf8.h"

namespace gpurun {
namespace {

using namespace std::string_view_literals;

constexpr auto kMarks =
    std::to_array<std::pair<std::string_view, const char*>>({{kByteOrderMark, "UTF-8"},
                                                             {"\xff\xfe\0\0"sv, "UTF-32LE"},
                                                             {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                                             {"\xff\xfe", "UTF-16LE"},
                                                             {"\xfe\xff", "UTF-16BE"}});

/// Null if there is no such encoding.
std::shared_ptr<void> open_converter(const std::string& encoding) {
  // After a slash come iconv's options, which let it drop what it cannot decode.
  if (encoding.empty() || encoding.find('/') != std::string::npos) return nullptr;
  iconv_t opened = ::iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) return nullptr;
  return {opened, ::iconv_close};
}

}  // namespace

TextDecoder::TextDecoder(std::string_view start, const std::string& encoding)
    : encoding_(encoding.empty() || folded(encoding) == "utf-8" ? "UTF-8" : encoding) {
  const auto* mark =
      std::ranges::find_if(kMarks, [&](auto m) { return start.starts_with(m.first); });
  if (mark != kMarks.end()) encoding_ = mark->second;
  if (encoding_ == "UTF-8") return;
  converter_ = open_converter(encoding_);
  if (converter_) return;
  throw Error(
      {.fault = Fault::invalid_data,
       .cause = fmt::format("this system cannot read the encoding '{}'", encoding_),
       .remedy = "save the file as UTF-8, or set `data.encoding` to a name that `iconv -l` lists"});
}

bool TextDecoder::needs_more_than(std::string_view start) {
  return std::ranges::any_of(
      kMarks, [&](auto mark) { return mark.first.starts_with(start) && mark.first != start; });
}

bool TextDecoder::knows(const std::string& encoding) { return open_converter(encoding) != nullptr; }

void TextDecoder::decode(std::string& bytes, std::string& text, bool last) {
  if (!converter_) {
    text += std::exchange(bytes, {});
    return;
  }
  char* in = bytes.data();
  std::size_t in_left = bytes.size();
  for (bool flushed = !last; in_left > 0 || !std::exchange(flushed, true);) {
    std::array<char, 1U << 14U> piece;
    char* out = piece.data();
    std::size_t out_left = piece.size();
    // Without input, it gives up a letter that it has held back for an accent.
    const bool failed = ::iconv(converter_.get(), in_left > 0 ? &in : nullptr, &in_left, &out,
                                &out_left) == static_cast<std::size_t>(-1);
    const int cause = failed ? errno : 0;
    text.append(piece.data(), out);
    if (cause == EINVAL && !last) break;
    if (cause == 0 || cause == E2BIG) continue;
    text += '\xff';
    ++in;
    --in_left;
  }
  bytes.erase(0, bytes.size() - in_left);
}

}  // namespace gpurun
