#include "trainer/data/source/text_stream.h"

#include <fmt/core.h>

#include "common/text/utf8.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

std::string read_up_to(std::size_t count, ByteStream& stream) {
  std::string bytes(count, '\0');
  bytes.resize(stream.read(bytes));
  return bytes;
}

}  // namespace

TextStream::TextStream(const std::filesystem::path& path, const std::string& encoding)
    : bytes_(path), start_(read_up_to(512, bytes_)), decoder_(start_, encoding), raw_(start_) {
  decoder_.decode(raw_, text_, false);
}

std::size_t TextStream::read(std::span<char> buffer) {
  while (!decoder_.is_utf8() && text_.size() < buffer.size() && !ended_) {
    const std::string more = read_up_to(1U << 16U, bytes_);
    ended_ = more.empty();
    decoder_.decode(raw_ += more, text_, ended_);
  }
  const std::size_t count = text_.copy(buffer.data(), buffer.size());
  text_.erase(0, count);
  return decoder_.is_utf8() ? count + bytes_.read(buffer.subspan(count)) : count;
}

void TextStream::require_text(std::string_view text, const std::string& where) const {
  const std::size_t bad = find_non_text(text);
  if (bad == std::string_view::npos) return;
  if (text[bad] == '\0') {
    refuse_data(where, "there is a NUL byte here: the file is binary, damaged or in UTF-16",
                "remove the byte; or set `data.encoding` to utf-16le or utf-16be");
  }
  refuse_data(
      where,
      fmt::format("the text at {} is not {}", excerpt(text.substr(bad, 16)), decoder_.encoding()),
      "save the file as UTF-8 (in Excel: \"CSV UTF-8\"), or set `data.encoding`: windows-1252 for "
      "Western Europe and the Americas, windows-1250 for Central Europe, windows-1251 for "
      "Cyrillic, or cp932, gbk, big5 or cp949 for East Asia");
}

}  // namespace gpurun
