#include <fmt/core.h>

#include <algorithm>

#include "common/text/utf8.h"
#include "trainer/data/language/examples.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/text_stream.h"

namespace gpurun {
namespace {

constexpr std::size_t kPartBytes = 64U << 10U;
/// How much text on each side of a cut is taken to bear on the tokens there.
constexpr std::size_t kContextBytes = 256;

/// The start of the character that holds this byte.
std::size_t character_start(std::string_view text, std::size_t at) {
  for (int i = 0; i < 3 && at < text.size() && (text[at] & 0xc0) == 0x80; ++i) --at;
  return at;
}

std::string_view context_before(std::string_view text, std::size_t cut) {
  return text.substr(0, cut).substr(character_start(text, cut - kContextBytes));
}

/// Whether the text before the cut has the same tokens, whether or not the rest follows.
bool keeps_tokens(std::string_view text, std::size_t cut, const LanguageEncoder& encoder) {
  const std::string_view before = context_before(text, cut);
  const std::size_t after = character_start(text, cut + kContextBytes) - cut;
  Dictionary met;
  const std::vector<std::int32_t> alone = encoder.encode_text(before, &met);
  const std::vector<std::int32_t> both =
      encoder.encode_text({before.data(), before.size() + after}, &met);
  return std::ranges::mismatch(alone, both).in1 == alone.end();
}

/// A late place in the second half of a part: at the end of a word, or else, in a script without
/// spaces, between any two tokens. Nothing within a word of many kilobytes.
std::optional<std::size_t> find_cut(std::string_view text, const LanguageEncoder& encoder) {
  constexpr int kMostTries = 200;
  const auto is_gap = [&](std::size_t at) {
    return text[at] == ' ' || text[at] == '\n' || text[at] == '\r';
  };
  for (const bool at_gaps : {true, false}) {
    int tries = 0;
    for (std::size_t cut = kPartBytes; cut > kPartBytes / 2 && tries < kMostTries; --cut) {
      if (at_gaps ? !is_gap(cut) || is_gap(cut - 1) : character_start(text, cut) != cut) continue;
      if (keeps_tokens(text, cut, encoder)) return cut;
      ++tries;
    }
  }
  return std::nullopt;
}

}  // namespace

std::string with_plain_line_ends(std::string text) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i];
  }
  text.resize(kept);
  return text;
}

void read_plain_text(const std::filesystem::path& file, const std::string& encoding,
                     const LanguageEncoder& encoder, const TakeExample& take) {
  TextStream stream(file, encoding);
  const std::string& name = stream.bytes().name();
  // A model may well learn to write JSON or web pages.
  if (stream.start().find_first_of("{[<") != 0) refuse_foreign_format(stream.start(), name);
  for (const char* opening :
       {R"({"messages":)", R"({"prompt":)", R"({"instruction":)", R"({"text":)"}) {
    if (!stream.start().starts_with(opening)) continue;
    refuse_data(name, "this looks like rows of JSON, but is not named so",
                "end its name in .jsonl");
  }
  std::string text;
  std::string before;
  std::int64_t line = 1;
  for (bool first = true, last = false; !last; first = false) {
    for (constexpr std::size_t kFull = kPartBytes + 2 * kContextBytes;
         !last && text.size() < kFull;) {
      const std::size_t kept = text.size();
      text.resize(kFull);
      text.resize(kept + stream.read(std::span(text).subspan(kept)));
      last = text.size() < kFull;
      const std::size_t fresh = kept - std::min<std::size_t>(kept, 1);
      text.replace(fresh, std::string::npos, with_plain_line_ends(text.substr(fresh)));
    }
    if (first && text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());

    const std::string_view whole = std::string_view(text).substr(
        0, last ? text.size() : character_start(text, text.size() - 1));
    if (const std::size_t bad = find_non_text(whole); bad != std::string_view::npos) {
      line += std::ranges::count(whole.substr(0, bad), '\n');
      stream.require_text(whole, fmt::format("{}:{}", name, line));
    }
    const std::optional<std::size_t> cut = last ? std::nullopt : find_cut(whole, encoder);
    const std::size_t size = cut.value_or(whole.size());
    take({.where = fmt::format("{}:{}", name, line),
          .before = before,
          .text = text.substr(0, size),
          .ends = last,
          .position = stream.bytes().position()});
    before = cut ? context_before(text, *cut) : "";
    line += std::ranges::count(whole.substr(0, size), '\n');
    text.erase(0, size);
  }
}

}  // namespace gpurun
