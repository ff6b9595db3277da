#include "trainer/data/sources/text_stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/core/units.h"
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

std::string read_text_file(const std::filesystem::path& path, const std::string& encoding) {
  constexpr std::size_t kMostBytes = 64U << 20U;
  constexpr const char* kSpace = " \t\r\n";
  TextStream stream(path, encoding);
  std::string text;
  std::array<char, 1U << 14U> buffer{};
  while (const std::size_t count = stream.read(buffer)) {
    text.append(buffer.data(), count);
    if (text.size() > kMostBytes) {
      refuse_data(path, fmt::format("the text is longer than {}", format_bytes(kMostBytes)),
                  "put one example in each file");
    }
  }
  if (const std::size_t at = find_non_text(text); at != std::string::npos) {
    const auto line = std::ranges::count(text.substr(0, at), '\n') + 1;
    stream.require_text(text, fmt::format("{}:{}", name_of_input(path), line));
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  text.erase(text.find_last_not_of(kSpace) + 1);
  return text.erase(0, text.find_first_not_of(kSpace));
}

LineReader::LineReader(const std::filesystem::path& path, const std::string& encoding)
    : stream_(path, encoding) {
  refill();
  if (buffer_.starts_with(kByteOrderMark)) at_ = kByteOrderMark.size();
}

std::optional<std::string_view> LineReader::next() {
  ++line_;
  std::size_t end = buffer_.find_first_of("\r\n", at_);
  // A CR at the buffer's end may be half of a line end.
  while (!ended_ && (end == std::string::npos || end + 1 == buffer_.size())) {
    refill();
    end = buffer_.find_first_of("\r\n", at_);
  }
  if (at_ >= buffer_.size()) return std::nullopt;
  end = std::min(end, buffer_.size());
  const std::string_view line = std::string_view(buffer_).substr(at_, end - at_);
  at_ = end + (buffer_.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  if (find_non_text(line) != std::string_view::npos) stream_.require_text(line, where());
  return line;
}

std::string LineReader::where() const {
  return fmt::format("{}:{}", stream_.bytes().name(), line_);
}

void LineReader::refill() {
  buffer_.erase(0, std::exchange(at_, 0));
  const std::size_t kept = buffer_.size();
  if (kept >= kLongestRow) {
    refuse_data(where(), fmt::format("this line is longer than {}", format_bytes(kLongestRow)),
                "check that the file is text");
  }
  const std::size_t wanted = std::max<std::size_t>(kept, 1U << 16U);
  buffer_.resize(kept + wanted);
  const std::size_t count = stream_.read(std::span(buffer_).subspan(kept));
  buffer_.resize(kept + count);
  ended_ = count < wanted;
}

}  // namespace gpurun
