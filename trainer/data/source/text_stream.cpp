#include "trainer/data/source/text_stream.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>

#include "trainer/core/owned.h"
#include "trainer/data/refuse.h"
#include "trainer/data/text/utf8.h"

namespace gpurun {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kReadAhead = 1U << 16U;
constexpr std::size_t kStartBytes = 512;

/// Empty without a byte-order mark.
std::string_view marked_encoding(std::string_view start) {
  if (start.starts_with(kByteOrderMark)) return kUtf8;
  if (start.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (start.starts_with("\xff\xfe")) return "UTF-16LE";
  return start.starts_with("\xfe\xff") ? "UTF-16BE" : "";
}

/// In UTF-16, one half of every digit, delimiter and Latin letter is zero. Empty for other text.
std::string_view unmarked_utf16(std::string_view start) {
  std::array<std::size_t, 2> zeros{};
  for (std::size_t i = 0; i < start.size(); ++i) zeros[i % 2] += start[i] == '\0' ? 1 : 0;
  const auto [fewer, more] = std::ranges::minmax(zeros);
  if (more < 2 || more * 16 < start.size() || fewer * 4 > more) return "";
  return zeros[1] == more ? "UTF-16LE" : "UTF-16BE";
}

/// Other encodings form a valid sequence only by chance, so a few bad bytes are damage.
bool is_mostly_utf8(std::string_view text) {
  std::int64_t balance = 0;
  while (!text.empty()) {
    const std::size_t size = utf8_character_size(text);
    if (size != 1) balance += size == 0 ? -1 : 1;
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return balance >= 0;
}

std::size_t ascii_prefix(std::span<const char> bytes) {
  std::size_t at = 0;
  for (std::array<std::uint64_t, 4> words{}; at + sizeof words <= bytes.size();
       at += sizeof words) {
    std::memcpy(words.data(), bytes.data() + at, sizeof words);
    if (((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080U) != 0) break;
  }
  while (at < bytes.size() && static_cast<unsigned char>(bytes[at]) < 0x80) ++at;
  return at;
}

std::size_t take(std::string& from, std::span<char> buffer) {
  const std::size_t count = from.copy(buffer.data(), buffer.size());
  from.erase(0, count);
  return count;
}

}  // namespace

struct TextStream::Converter {
  Owned<iconv_t, ::iconv_close> handle;
};

TextStream::TextStream(const std::filesystem::path& path, TextEncoding encoding)
    : bytes_(path), presumed_(std::move(encoding)) {
  top_up();
  start_ = raw_.substr(0, kStartBytes);
  std::string_view known = marked_encoding(start_);
  if (known.empty())
    known = presumed_.stated ? std::string_view(presumed_.name) : unmarked_utf16(start_);
  if (!known.empty()) settle(known);
}

TextStream::~TextStream() = default;

void TextStream::top_up() {
  const std::size_t kept = raw_.size();
  if (kept >= kReadAhead) return;
  raw_.resize(kReadAhead);
  raw_.resize(kept + bytes_.read(std::span(raw_).subspan(kept)));
}

void TextStream::settle(std::string_view encoding) {
  encoding_ = encoding;
  if (const std::string lower = lower_case(encoding); lower == "utf-8" || lower == "utf8") {
    encoding_ = kUtf8;
    return;
  }
  iconv_t opened = ::iconv_open("UTF-8", encoding_.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    refuse_data(bytes_.name(),
                fmt::format("this system cannot read the encoding {}", excerpt(encoding_)),
                "save the file as UTF-8, or set `data.encoding` to a name that `iconv -l` lists");
  }
  converter_ = std::make_unique<Converter>(Converter{Owned<iconv_t, ::iconv_close>(opened)});
}

void TextStream::convert() {
  do {
    top_up();
    const bool last = raw_.size() < kReadAhead;
    converted_.resize(kReadAhead);
    char* in = raw_.data();
    char* out = converted_.data();
    std::size_t in_left = raw_.size();
    std::size_t out_left = converted_.size() - 1;
    const bool stuck = ::iconv(converter_->handle.get(), &in, &in_left, &out, &out_left) ==
                           static_cast<std::size_t>(-1) &&
                       (errno == EILSEQ || (errno == EINVAL && last));
    converted_.resize(out - converted_.data());
    if (stuck) {
      converted_ += '\xff';
      // Two bytes keep UTF-16 in step.
      in_left -= std::min<std::size_t>(in_left, encoding_.starts_with("UTF-16") ? 2 : 1);
    }
    raw_.erase(0, raw_.size() - in_left);
    if (last && raw_.empty()) return;
  } while (converted_.empty());
}

std::size_t TextStream::read_some(std::span<char> buffer) {
  if (encoding_.empty()) {
    // All encodings that are left agree on ASCII, so the choice waits for the first other byte.
    const std::size_t count = raw_.empty() ? bytes_.read(buffer) : take(raw_, buffer);
    const std::size_t plain = ascii_prefix(buffer.first(count));
    if (plain == count) return count;
    raw_.insert(0, buffer.data() + plain, count - plain);
    top_up();
    const std::string_view ahead = std::string_view(raw_).substr(0, kReadAhead);
    settle(is_mostly_utf8(ahead) ? kUtf8 : std::string_view(presumed_.name));
    if (plain > 0) return plain;
  }
  if (!converter_) return raw_.empty() ? bytes_.read(buffer) : take(raw_, buffer);
  if (converted_.empty()) convert();
  return take(converted_, buffer);
}

std::size_t TextStream::read(std::span<char> buffer) {
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    const std::size_t count = read_some(buffer.subspan(filled));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

}  // namespace gpurun
