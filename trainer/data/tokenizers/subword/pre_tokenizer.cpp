#include "trainer/data/tokenizers/subword/pre_tokenizer.h"

#include <string>

#include "trainer/data/tokenizers/subword/byte_alphabet.h"
#include "trainer/data/tokenizers/subword/metaspace.h"
#include "trainer/data/tokenizers/subword/pattern.h"
#include "trainer/data/tokenizers/subword/unicode.h"

namespace gpurun::subword {
namespace {

constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
    R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

std::string word_class() { return R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})"; }

Behavior read_behavior(const Setting& setting) {
  const std::string_view name = setting.text_or("Isolated");
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  refuse_unbuilt(setting.where(), "the behavior " + shown(name));
}

template <typename IsDelimiter>
PreTokenizer::Step split_at_characters(IsDelimiter is_delimiter, Behavior behavior) {
  return [=](Piece piece, const TakePiece& take) {
    Splitter splitter(piece, behavior, take);
    for (std::size_t at = 0; at < piece.text.size();) {
      const std::size_t start = at;
      if (is_delimiter(next_code(piece.text, at))) splitter.match(start, at);
    }
    splitter.finish();
  };
}

PreTokenizer::Step split_at_pattern(Pattern pattern, Behavior behavior, bool invert) {
  return [=, pattern = std::move(pattern)](Piece piece, const TakePiece& take) {
    Splitter splitter(piece, behavior, take, invert);
    pattern.for_each_match(piece.text,
                           [&](std::size_t start, std::size_t end) { splitter.match(start, end); });
    splitter.finish();
  };
}

void prefix_space(Piece piece, const TakePiece& take) {
  if (piece.text.starts_with(' ')) {
    take(piece);
  } else {
    take({" " + std::string(piece.text), piece.first});
  }
}

void spell_bytes(Piece piece, const TakePiece& take) {
  std::string spelled;
  for (const unsigned char byte : piece.text) {
    const char16_t code = kCharacterOfByte[byte];
    if (code >= 0x80) spelled += static_cast<char>(0xc0 | code >> 6);
    spelled += static_cast<char>(code >= 0x80 ? 0x80 | (code & 0x3f) : code);
  }
  take({spelled, piece.first});
}

PreTokenizer::Step mark_spaces(const Metaspace& metaspace) {
  return [metaspace](Piece piece, const TakePiece& take) {
    const bool wanted = metaspace.prepend == Metaspace::Prepend::always ||
                        (metaspace.prepend == Metaspace::Prepend::first && piece.first);
    const bool marked = piece.text.starts_with(' ') || piece.text.starts_with(metaspace.mark);
    std::string text = wanted && !marked ? metaspace.mark : "";
    for (const char byte : piece.text) {
      if (byte == ' ') {
        text += metaspace.mark;
      } else {
        text += byte;
      }
    }
    take({text, piece.first});
  };
}

}  // namespace

PreTokenizer::PreTokenizer(const Setting& setting, bool after_normalizer) {
  int rewriting = 0;
  for (const Setting& step : setting.steps("pretokenizers")) {
    const std::string_view type = step["type"].text();
    // Each makes the text longer, so a chain of them could fill any memory.
    if ((type == "ByteLevel" || type == "Metaspace") && ++rewriting > 2) {
      refuse_unbuilt(step.where(), "more than two steps of ByteLevel or Metaspace");
    }
    add(step, after_normalizer);
  }
}

void PreTokenizer::add(const Setting& step, bool after_normalizer) {
  const std::string_view type = step["type"].text();
  if (type == "BertPreTokenizer" || type == "WhitespaceSplit") {
    step.allow({});
    steps_.push_back(
        split_at_characters([](char32_t c) { return is_space(c); }, Behavior::removed));
    if (type == "BertPreTokenizer") {
      steps_.push_back(
          split_at_characters([](char32_t c) { return is_punctuation(c); }, Behavior::isolated));
    }
  } else if (type == "Whitespace") {
    step.allow({});
    const Pattern words("[" + word_class() + "]+|[^" + word_class() + "\\p{White_Space}]+");
    steps_.push_back(split_at_pattern(words, Behavior::removed, true));
  } else if (type == "Punctuation") {
    step.allow({"behavior"});
    steps_.push_back(split_at_characters(is_punctuation, read_behavior(step["behavior"])));
  } else if (type == "Digits") {
    step.allow({"individual_digits"});
    const bool apart = step["individual_digits"].flag(false);
    steps_.push_back(
        split_at_characters(is_numeric, apart ? Behavior::isolated : Behavior::contiguous));
  } else if (type == "Split") {
    step.allow({"pattern", "behavior", "invert"});
    steps_.push_back(split_at_pattern(Pattern(step["pattern"]), read_behavior(step["behavior"]),
                                      step["invert"].flag(false)));
  } else if (type == "ByteLevel") {
    step.allow({"add_prefix_space", "trim_offsets", "use_regex"});
    if (step["add_prefix_space"].flag(true)) steps_.emplace_back(prefix_space);
    if (step["use_regex"].flag(true)) {
      steps_.push_back(split_at_pattern(Pattern(kGpt2Words), Behavior::isolated, false));
    }
    steps_.emplace_back(spell_bytes);
  } else if (type == "Metaspace") {
    const Metaspace metaspace(step);
    // `tokenizers` traces each character back through the normalizer to tell which was first.
    if (metaspace.prepend == Metaspace::Prepend::first && after_normalizer) {
      refuse_unbuilt(step.where(), "the prepend_scheme 'first' after a normalizer");
    }
    steps_.push_back(mark_spaces(metaspace));
    if (!metaspace.split) return;
    std::size_t at = 0;
    const char32_t mark = next_code(metaspace.mark, at);
    steps_.push_back(
        split_at_characters([mark](char32_t c) { return c == mark; }, Behavior::merged_with_next));
  } else {
    step.refuse_type("pre-tokenizer");
  }
}

TakePiece PreTokenizer::feeding(TakePiece take) const {
  for (std::size_t i = steps_.size(); i-- > 0;) {
    take = [&step = steps_[i], next = std::move(take)](Piece piece) { step(piece, next); };
  }
  return take;
}

bool is_word_character(std::string_view character) {
  static const Pattern word("[" + word_class() + "]");
  bool found = false;
  word.for_each_match(character, [&](std::size_t, std::size_t) { found = true; });
  return found;
}

}  // namespace gpurun::subword
