#include "trainer/data/tokenizers/subword/decoder.h"

#include <charconv>
#include <optional>

#include "trainer/data/tokenizers/subword/byte_alphabet.h"
#include "trainer/data/tokenizers/subword/metaspace.h"
#include "trainer/data/tokenizers/subword/unicode.h"

namespace gpurun::subword {
namespace {

using Tokens = Decoder::Tokens;

void replace_all(std::string& text, std::string_view old, std::string_view replacement) {
  std::string result;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = text.find(old, done)) != std::string::npos;) {
    result.append(text, done, at - done).append(replacement);
    done = at + old.size();
  }
  if (done > 0) text = result.append(text, done);
}

/// Takes back the spaces that English does not have.
void clean_up(std::string& token) {
  constexpr std::string_view kRules[][2] = {{" .", "."},     {" ?", "?"},           {" !", "!"},
                                            {" ,", ","},     {" ' ", "'"},          {" n't", "n't"},
                                            {" 'm", "'m"},   {" do not", " don't"}, {" 's", "'s"},
                                            {" 've", "'ve"}, {" 're", "'re"}};
  for (const auto& rule : kRules) replace_all(token, rule[0], rule[1]);
}

/// `change(token, first)` is called for each token.
Decoder::Step for_each_token(std::function<void(std::string&, bool, const GrowthLimit&)> change) {
  return [change = std::move(change)](Tokens& tokens, const GrowthLimit& limit) {
    std::size_t bytes = 0;
    for (std::string& token : tokens) {
      change(token, &token == tokens.data(), limit);
      limit.check(bytes += token.size());
    }
  };
}

std::string concatenated(const Tokens& tokens) {
  std::string text;
  for (const std::string& token : tokens) text += token;
  return text;
}

/// A token with a character beyond the byte alphabet, as an added one may have, is plain text.
std::string spelled_bytes(const std::string& token) {
  std::string bytes;
  for (std::size_t at = 0; at < token.size();) {
    const char32_t code = next_code(token, at);
    if (code >= kByteOfCharacter.size() || kByteOfCharacter[code] < 0) return token;
    bytes += static_cast<char>(kByteOfCharacter[code]);
  }
  return bytes;
}

void decode_byte_level(Tokens& tokens, const GrowthLimit& /*unused*/) {
  for (std::string& token : tokens) token = spelled_bytes(token);
  tokens = Tokens(1, repaired(concatenated(tokens)));
}

/// The byte of a token like `<0x0A>`.
std::optional<char> fallback_byte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

void decode_byte_fallback(Tokens& tokens, const GrowthLimit& /*unused*/) {
  Tokens result;
  std::string bytes;
  const auto flush = [&] {
    if (!is_utf8(bytes)) {
      result.resize(result.size() + bytes.size(), std::string(kReplacementCharacter));
    } else if (!bytes.empty()) {
      result.push_back(bytes);
    }
    bytes.clear();
  };
  for (std::string& token : tokens) {
    if (const std::optional<char> byte = fallback_byte(token)) {
      bytes += *byte;
    } else {
      flush();
      result.push_back(std::move(token));
    }
  }
  flush();
  tokens = std::move(result);
}

Decoder::Step word_piece_decoder(const Setting& step) {
  step.allow({"prefix", "cleanup"});
  return for_each_token(
      [prefix = std::string(step["prefix"].text()), clean = step["cleanup"].flag(true)](
          std::string& token, bool first, const GrowthLimit&) {
        if (!first) token = token.starts_with(prefix) ? token.substr(prefix.size()) : " " + token;
        if (clean) clean_up(token);
      });
}

Decoder::Step strip_decoder(const Setting& step) {
  step.allow({"content", "start", "stop"});
  return for_each_token(
      [mark = std::string(step["content"].character()), start = step["start"].count(),
       stop = step["stop"].count()](std::string& token, bool, const GrowthLimit&) {
        std::string_view rest = token;
        for (int i = 0; i < start && rest.starts_with(mark); ++i) rest.remove_prefix(mark.size());
        for (int i = 0; i < stop && rest.ends_with(mark); ++i) rest.remove_suffix(mark.size());
        token = std::string(rest);
      });
}

Decoder::Step read_decoder_step(const Setting& step) {
  const std::string_view type = step["type"].text();
  if (type == "WordPiece") return word_piece_decoder(step);
  if (type == "Strip") return strip_decoder(step);
  if (type == "Replace") {
    return for_each_token(
        [replace = Replace(step)](std::string& token, bool, const GrowthLimit& limit) {
          token = replace(token, limit);
        });
  }
  if (type == "Metaspace") {
    return for_each_token(
        [metaspace = Metaspace(step)](std::string& token, bool first, const GrowthLimit&) {
          const bool prepended = first && metaspace.prepend != Metaspace::Prepend::never;
          replace_all(token, metaspace.mark, prepended ? "" : " ");
        });
  }
  if (type == "ByteLevel") {
    step.allow({"add_prefix_space", "trim_offsets", "use_regex"});
    return decode_byte_level;
  }
  if (type != "ByteFallback" && type != "Fuse") step.refuse_type("decoder");
  step.allow({});
  if (type == "ByteFallback") return decode_byte_fallback;
  return [](Tokens& tokens, const GrowthLimit&) { tokens = Tokens(1, concatenated(tokens)); };
}

}  // namespace

Decoder::Decoder(const Setting& setting) : where_(setting.where()) {
  for (const Setting& step : setting.steps("decoders")) steps_.push_back(read_decoder_step(step));
  if (!setting.is_null()) return;
  steps_.push_back(for_each_token([](std::string& token, bool first, const GrowthLimit&) {
    if (!first) token.insert(0, " ");
  }));
}

std::string Decoder::apply(Tokens tokens) const {
  std::size_t bytes = 0;
  for (const std::string& token : tokens) bytes += token.size();
  const GrowthLimit limit(bytes, where_);
  for (const Step& step : steps_) step(tokens, limit);
  return concatenated(tokens);
}

}  // namespace gpurun::subword
