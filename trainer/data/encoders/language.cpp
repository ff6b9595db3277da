#include "trainer/data/encoders/language.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "common/text/formatting.h"
#include "common/text/utf8.h"
#include "trainer/data/encoders/json_form.h"
#include "trainer/data/refuse.h"
#include "trainer/data/tokenizers/basic_tokenizer.h"
#include "trainer/data/tokenizers/subword/subword_tokenizer.h"

namespace gpurun {
namespace {

using TokenIds = std::vector<std::int32_t>;

constexpr const char* kOwnTokenizer = "use the tokenizer that was published with the model";
constexpr EncodeOptions kBareText{.add_special_tokens = false, .match_special_tokens = false};

/// What the tokenizer puts before a text, as against after it.
TokenIds opening_of(const SubwordTokenizer& tokenizer) {
  const TokenIds bare = tokenizer.encode("a", kBareText).ids;
  TokenIds ids = tokenizer.encode("a").ids;
  ids.erase(std::ranges::search(ids, bare).begin(), ids.end());
  return ids;
}

/// The chat's pieces, with an empty one in the place of each empty answer.
std::vector<ChatPiece> pieces_of(const ChatTemplate& layout, std::vector<ChatMessage> messages) {
  std::vector<ChatPiece> pieces = layout.render(messages, false);
  std::vector<int> silent;
  for (int i = 0; i < std::ssize(messages); ++i) {
    if (messages[i].role != "assistant" || std::ranges::count(pieces, i, &ChatPiece::message) > 0)
      continue;
    silent.push_back(i);
    messages[i].content = "x";
  }
  if (silent.empty()) return pieces;
  std::vector<ChatPiece> placed = layout.render(messages, false);
  for (ChatPiece& piece : placed) {
    if (std::ranges::count(silent, piece.message) > 0) piece.text.clear();
  }
  const bool same = joined(placed, "", &ChatPiece::text) == joined(pieces, "", &ChatPiece::text);
  return same ? placed : pieces;
}

}  // namespace

struct LanguageEncoder::Tokens {
  SubwordTokenizer tokenizer;
  TokenIds opening;
  std::int32_t end = 0;
};

struct LanguageEncoder::Layout {
  ChatTemplate chat;
  /// The first control token after an answer, which need not be the one that ends a text.
  std::optional<std::int32_t> turn_end;
};

struct LanguageEncoder::Parsed {
  std::recursive_mutex mutex;
  std::optional<Tokens> tokens;
  std::optional<Layout> layout;
};

LanguageEncoder::LanguageEncoder(const PretrainedInput& model)
    : vocabulary_(model.shape.vocabulary),
      name_(model.name),
      tokenizer_json_(model.tokenizer),
      chat_template_(model.chat_template),
      special_tokens_(model.special_tokens),
      parsed_(std::make_shared<Parsed>()) {}

LanguageEncoder::LanguageEncoder(TextSpec::Unit unit, Dictionary units)
    : vocabulary_(kFirstUnit + units.size()),
      unit_(unit),
      units_(std::move(units)),
      name_("the model"),
      parsed_(std::make_shared<Parsed>()) {}

LanguageEncoder::LanguageEncoder(const Json& json, const Shape& input, std::string where)
    : vocabulary_(input.vocabulary), name_(std::move(where)), parsed_(std::make_shared<Parsed>()) {
  const Json& own = json.at("language");
  if (own.contains("unit")) {
    unit_ = json_form::named<TextSpec::Unit>(json_form::kTextUnits, own["unit"]);
    units_ = Dictionary(json_form::distinct_strings(own.at("tokens")));
    json_form::require(kFirstUnit + units_.size() == vocabulary_,
                       "the tokens do not fit the input");
    return;
  }
  json.at("tokenizer").get_to(tokenizer_json_);
  own.at("chat_template").get_to(chat_template_);
  own.at("special_tokens").get_to(special_tokens_);
  own.at("raw").get_to(raw_);
}

void LanguageEncoder::write(Json& json) const {
  if (unit_) {
    json["language"] = {{"unit", json_form::name_in(json_form::kTextUnits, *unit_)},
                        {"tokens", units_.texts()}};
    return;
  }
  json["language"] = {
      {"chat_template", chat_template_}, {"special_tokens", special_tokens_}, {"raw", raw_}};
  json["tokenizer"] = tokenizer_json_;
}

const std::string& LanguageEncoder::tokenizer_json() const { return tokenizer_json_; }

bool LanguageEncoder::chats() const { return !chat_template_.empty() && !raw_; }

const LanguageEncoder::Tokens& LanguageEncoder::tokens() const {
  const std::scoped_lock lock(parsed_->mutex);
  if (parsed_->tokens) return *parsed_->tokens;
  const std::string where = "the tokenizer of " + name_;
  const SubwordTokenizer tokenizer(tokenizer_json_, where);
  const auto named = special_tokens_.find("eos_token");
  if (named == special_tokens_.end()) {
    refuse_data(where, "it names no token that ends a text",
                "set `eos_token` in the model's tokenizer_config.json");
  }
  const std::optional<TokenId> end = tokenizer.id_of(named->second);
  if (!end) {
    refuse_data(where, fmt::format("it lacks the end token {}", excerpt(named->second)),
                kOwnTokenizer);
  }
  return parsed_->tokens.emplace(
      Tokens{tokenizer, checked(opening_of(tokenizer)), checked({*end}).front()});
}

const LanguageEncoder::Layout& LanguageEncoder::layout() const {
  if (chat_template_.empty()) {
    refuse_data(name_, "it has no chat template, which would lay a chat out",
                "choose a model that was made for chats, often named Instruct; or use plain text");
  }
  const std::scoped_lock lock(parsed_->mutex);
  if (parsed_->layout) return *parsed_->layout;
  Layout made{ChatTemplate(chat_template_, special_tokens_, "the chat template of " + name_)};
  const std::vector<ChatPiece> pieces =
      made.chat.render({{"user", "a"}, {"assistant", "b"}}, false);
  if (pieces.size() > 1 && pieces[pieces.size() - 2].message == 1) {
    const SubwordTokenizer& tokenizer = tokens().tokenizer;
    const TokenIds ids = ids_of(std::span(pieces).last(1));
    const auto end =
        std::ranges::find_if(ids, [&](TokenId id) { return tokenizer.is_special(id); });
    if (end != ids.end()) made.turn_end = *end;
  }
  return parsed_->layout.emplace(std::move(made));
}

TokenIds LanguageEncoder::checked(TokenIds ids) const {
  const auto beyond = std::ranges::find_if(ids, [&](TokenId id) { return id >= vocabulary_; });
  if (beyond == ids.end()) return ids;
  refuse_data("the tokenizer of " + name_,
              fmt::format("it gives the id {}, and the model knows only {}", *beyond,
                          pluralize(vocabulary_, "token")),
              kOwnTokenizer);
}

std::span<const std::int32_t> LanguageEncoder::opening() const {
  if (unit_) return {};
  return tokens().opening;
}

std::int32_t LanguageEncoder::end_token() const { return unit_ ? kEnd : tokens().end; }

bool LanguageEncoder::ends(std::int32_t id) const {
  if (id == end_token()) return true;
  if (chat_template_.empty() || !tokens().tokenizer.is_special(id)) return false;
  try {
    return id == layout().turn_end;
  } catch (const Error&) {
    return false;  // A template that cannot be rendered has no part in plain text.
  }
}

TokenIds LanguageEncoder::encode_text(std::string_view text, Dictionary* met) const {
  if (!unit_) return checked(tokens().tokenizer.encode(text, kBareText).ids);
  TokenIds ids;
  const auto add = [&](std::string_view unit) {
    const std::int32_t id = met ? met->add(unit) : units_.find(unit);
    ids.push_back(id == Dictionary::kAbsent ? kUnknown : kFirstUnit + id);
  };
  if (unit_ == TextSpec::Unit::word) {
    BasicTokenizer words(text, *unit_, PreprocessingRules::current);
    while (const auto word = words.next()) add(*word);
    return ids;
  }
  // They are not normalized, since the model must be able to write what it has read.
  while (!text.empty()) {
    const std::size_t size = std::max<std::size_t>(first_character(text).size, 1);
    add(text.substr(0, size));
    text.remove_prefix(size);
  }
  return ids;
}

TokenIds LanguageEncoder::encode_prompt(std::string_view text) const {
  TokenIds ids = encode_text(text);
  const std::span<const std::int32_t> first = opening();
  ids.insert(ids.begin(), first.begin(), first.end());
  if (ids.empty()) ids.push_back(end_token());
  return ids;
}

TokenIds LanguageEncoder::ids_of(std::span<const ChatPiece> pieces) const {
  std::vector<TextPart> parts;
  parts.reserve(pieces.size());
  for (const ChatPiece& piece : pieces) {
    parts.push_back({piece.text, piece.message == ChatPiece::kOfTemplate});
  }
  return checked(tokens().tokenizer.encode_parts(parts));
}

TokenIds LanguageEncoder::encode_chat(const std::vector<ChatMessage>& messages) const {
  TokenIds ids = ids_of(layout().chat.render(messages, true));
  if (ids.empty()) ids.push_back(end_token());
  return ids;
}

TokenIds LanguageEncoder::mark_answers(const std::vector<ChatMessage>& messages,
                                       std::size_t most) const {
  const std::vector<ChatPiece> pieces = pieces_of(layout().chat, messages);
  const TokenIds ids = ids_of(pieces);
  // How many tokens lie wholly before a piece: those that the text before it has by itself too.
  const auto tokens_before = [&](std::size_t piece) -> std::size_t {
    if (piece >= pieces.size()) return ids.size();
    return std::ranges::mismatch(ids, ids_of(std::span(pieces).first(piece))).in1 - ids.begin();
  };
  TokenIds marked(ids.begin(), ids.begin() + std::min(ids.size(), most));
  for (std::size_t first = 0; first < pieces.size(); ++first) {
    const int message = pieces[first].message;
    if (message == ChatPiece::kOfTemplate || messages[message].role != "assistant") continue;
    const std::size_t start = tokens_before(first);
    if (start >= most) break;
    // A template may put text of its own within an answer, such as around its reasoning.
    while (first + 2 < pieces.size() && pieces[first + 2].message == message) first += 2;
    const std::size_t next = first + 1;
    const std::size_t within = std::max(start, tokens_before(next));
    std::size_t end = within;
    if (next < pieces.size() && pieces[next].message == ChatPiece::kOfTemplate) {
      const std::size_t limit = tokens_before(next + 1);
      while (end < limit && !ends(ids[end])) ++end;
      end = end < limit ? end + 1 : within;
    }
    // Nothing predicts the first token.
    for (std::size_t i = std::max<std::size_t>(start, 1); i < std::min(end, most); ++i)
      marked[i] |= kMarked;
  }
  return marked;
}

std::string LanguageEncoder::decode(std::span<const std::int32_t> ids) const {
  if (!unit_) return tokens().tokenizer.decode(ids, true);
  std::string text;
  for (const std::int32_t id : ids) {
    if (id < kFirstUnit || id >= vocabulary_) continue;
    const std::string_view unit = units_[id - kFirstUnit];
    const bool closes = unit.find_first_of(".,;:!?)") == 0;
    if (unit_ == TextSpec::Unit::word && !text.empty() && !closes) text += ' ';
    text += unit;
  }
  return text;
}

}  // namespace gpurun
