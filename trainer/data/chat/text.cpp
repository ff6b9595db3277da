#include "trainer/data/chat/text.h"

#include <algorithm>
#include <cstring>

#include "common/text/utf8.h"
#include "trainer/data/chat/bounds.h"

namespace gpurun::jinja {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

}  // namespace

void Text::append(std::string_view bytes, int origin) {
  if (bytes.empty()) return;
  check_limit(size() + bytes.size(), kMaxTextBytes, "bytes in a text");
  bytes_ += bytes;
  if (runs_.empty() || runs_.back().origin != origin) runs_.push_back({0, origin});
  runs_.back().end = static_cast<std::uint32_t>(size());
}

void Text::append(const Text& other, std::size_t begin, std::size_t end) {
  end = std::min(end, other.size());
  for (std::size_t run = other.run_at(begin); begin < end; ++run) {
    const std::size_t stop = std::min<std::size_t>(end, other.runs_[run].end);
    append(other.bytes().substr(begin, stop - begin), other.runs_[run].origin);
    begin = stop;
  }
}

Text Text::part(std::size_t begin, std::size_t end) const {
  Text result;
  result.append(*this, begin, end);
  return result;
}

std::vector<ChatPiece> Text::pieces() const {
  std::vector<ChatPiece> result;
  std::size_t begin = 0;
  for (const Run& run : runs_) {
    result.push_back({bytes_.substr(begin, run.end - begin), run.origin});
    begin = run.end;
  }
  return result;
}

std::size_t Text::run_at(std::size_t at) const {
  return std::ranges::upper_bound(runs_, at, {}, &Run::end) - runs_.begin();
}

std::size_t character_end(std::string_view text, std::size_t at) {
  for (++at; at < text.size() && continues_character(text[at]);) ++at;
  return at;
}

std::size_t character_start(std::string_view text, std::size_t at) {
  for (--at; at > 0 && continues_character(text[at]);) --at;
  return at;
}

bool is_space(std::string_view character) {
  const char32_t code = first_character(character).code;
  return (code >= 9 && code <= 13) || (code >= 28 && code <= 32) || code == 0x85 || code == 0xa0 ||
         code == 0x1680 || (code >= 0x2000 && code <= 0x200a) || code == 0x2028 || code == 0x2029 ||
         code == 0x202f || code == 0x205f || code == 0x3000;
}

std::size_t skip_space(std::string_view text, std::size_t at) {
  while (at < text.size() && is_space(text.substr(at))) at = character_end(text, at);
  return at;
}

std::string_view without_last_space(std::string_view text) {
  while (!text.empty()) {
    const std::size_t last = character_start(text, text.size());
    if (!is_space(text.substr(last))) break;
    text = text.substr(0, last);
  }
  return text;
}

std::size_t find_text(std::string_view text, std::string_view sought, std::size_t from) {
  if (sought.empty()) return from;
  if (from >= text.size()) return kNowhere;
  const std::string_view rest = text.substr(from);
  const void* found = ::memmem(rest.data(), rest.size(), sought.data(), sought.size());
  return found == nullptr ? kNowhere : static_cast<const char*>(found) - text.data();
}

bool is_among(std::string_view word, std::string_view words) {
  while (!words.empty()) {
    const std::size_t end = std::min(words.find(' '), words.size());
    if (words.substr(0, end) == word) return true;
    words.remove_prefix(std::min(end + 1, words.size()));
  }
  return false;
}

}  // namespace gpurun::jinja
