#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "trainer/data/tokenizers/subword/settings.h"
#include "trainer/data/tokenizers/subword/subword_tokenizer.h"
#include "trainer/data/tokenizers/subword/unicode.h"

namespace gpurun {
namespace subword {
namespace {

std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const char byte : text) {
    if (byte == '"' || byte == '\\' || static_cast<unsigned char>(byte) < ' ') {
      result += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      result += byte;
    }
  }
  return result + '"';
}

std::vector<std::string_view> vocab_lines(std::string_view vocab, const std::string& where) {
  if (vocab.size() > kMostFileBytes / 8) {
    refuse_file(where, fmt::format("it is larger than {} MiB", kMostFileBytes / 8 >> 20));
  }
  if (!is_utf8(vocab)) refuse_file(where, "it is not UTF-8");
  std::vector<std::string_view> lines;
  while (!vocab.empty()) {
    std::string_view line = vocab.substr(0, vocab.find('\n'));
    vocab.remove_prefix(std::min(line.size() + 1, vocab.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines.push_back(line);
    if (lines.size() > kMostIds) refuse_file(where, fmt::format("it has over {} lines", kMostIds));
  }
  return lines;
}

void refuse_other_than_bert(const Setting& config) {
  std::string_view name = config["tokenizer_class"].text_or("BertTokenizer");
  if (name.ends_with("Fast")) name.remove_suffix(4);
  if (name != "BertTokenizer" && name != "DistilBertTokenizer") {
    refuse_unbuilt(config.where(), "the tokenizer_class " + shown(name));
  }
  if (!config["do_basic_tokenize"].flag(true)) {
    refuse_unbuilt(config.where(), "false for the setting 'do_basic_tokenize'");
  }
  if (!config["never_split"].is_null() && !config["never_split"].items().empty()) {
    refuse_unbuilt(config.where(), "the setting 'never_split'");
  }
}

/// A config gives a token as its text, or as an object with its settings.
std::string_view content_of(const Setting& token, std::string_view otherwise = "") {
  return token.kind() == Document::Kind::object ? token["content"].text()
                                                : token.text_or(otherwise);
}

/// Writes the list `added_tokens`.
class AddedTokenList {
 public:
  explicit AddedTokenList(const std::vector<std::string_view>& lines) {
    for (const std::string_view line : lines) ids_[line] = next_id_++;
  }

  [[nodiscard]] bool knows(std::string_view content) const { return ids_.contains(content); }
  [[nodiscard]] const std::string& json() const { return json_; }

  /// Returns its id. A token that is listed twice keeps its first settings.
  TokenId add(const Setting& token, std::string_view content, bool special) {
    if (!knows(content)) ids_[content] = next_id_++;
    if (!listed_.insert(content).second) return ids_[content];
    const auto flag = [&](std::string_view key, bool otherwise) {
      return token.kind() == Document::Kind::object ? token[key].flag(otherwise) : otherwise;
    };
    special = special || flag("special", false);
    json_ += fmt::format(R"({}{{"id":{},"content":{},"single_word":{},"lstrip":{},"rstrip":{},)"
                         R"("normalized":{},"special":{}}})",
                         json_.empty() ? "" : ",", ids_[content], json_string(content),
                         flag("single_word", false), flag("lstrip", false), flag("rstrip", false),
                         flag("normalized", !special), special);
    return ids_[content];
  }

 private:
  std::map<std::string_view, TokenId> ids_;
  std::set<std::string_view> listed_;
  TokenId next_id_ = 0;
  std::string json_;
};

/// Those of `added_tokens_decoder`, which must come out with the ids that are their keys.
void add_numbered_tokens(const Setting& numbered, AddedTokenList& added) {
  if (numbered.is_null()) return;
  std::map<std::pair<std::size_t, std::string_view>, Setting> by_id;
  for (const Setting& token : numbered.members()) {
    by_id.emplace(std::pair(token.key().size(), token.key()), token);
  }
  for (const auto& [key, token] : by_id) {
    const TokenId id = added.add(token, content_of(token), false);
    if (std::to_string(id) != token.key()) {
      token.refuse(fmt::format("with this vocabulary, its id would be {}", id));
    }
  }
}

}  // namespace
}  // namespace subword

std::string tokenizer_json_from_vocab(std::string_view vocab, std::string_view config,
                                      const std::string& folder) {
  using namespace subword;
  const std::string where = folder + "/vocab.txt";
  const Document document(config, folder + "/tokenizer_config.json");
  const Setting settings(document);
  refuse_other_than_bert(settings);
  const std::vector<std::string_view> lines = vocab_lines(vocab, where);
  std::string entries;
  for (std::size_t id = 0; id < lines.size(); ++id) {
    entries += fmt::format("{}{}:{}", id > 0 ? "," : "", json_string(lines[id]), id);
  }

  AddedTokenList added(lines);
  add_numbered_tokens(settings["added_tokens_decoder"], added);
  // Gives the token and its id, as a post-processor lists them.
  const auto add_special = [&](std::string_view key, std::string_view usual, bool needed) {
    const std::string_view content = content_of(settings[key], usual);
    if (needed && !added.knows(content)) refuse_file(where, "it lacks " + shown(content));
    return fmt::format("[{},{}]", json_string(content), added.add(settings[key], content, true));
  };
  add_special("unk_token", "[UNK]", true);
  const std::string sep = add_special("sep_token", "[SEP]", true);
  add_special("pad_token", "[PAD]", false);
  const std::string cls = add_special("cls_token", "[CLS]", true);
  add_special("mask_token", "[MASK]", false);
  for (const std::string_view key : {"additional_special_tokens", "extra_special_tokens"}) {
    const Setting more = settings[key];
    if (more.is_null()) continue;
    const bool named = more.kind() == Document::Kind::object;
    for (const Setting& token : named ? more.members() : more.items()) {
      added.add(token, content_of(token), true);
    }
  }

  const bool lowercase = settings["do_lower_case"].flag(true);
  return fmt::format(
      R"({{"version":"1.0","added_tokens":[{}],"normalizer":{{"type":"BertNormalizer",)"
      R"("clean_text":true,"handle_chinese_chars":{},"strip_accents":{},"lowercase":{}}},)"
      R"("pre_tokenizer":{{"type":"BertPreTokenizer"}},)"
      R"("post_processor":{{"type":"BertProcessing","sep":{},"cls":{}}},)"
      R"("decoder":{{"type":"WordPiece","prefix":"##","cleanup":true}},)"
      R"("model":{{"type":"WordPiece","unk_token":{},"continuing_subword_prefix":"##",)"
      R"("max_input_chars_per_word":100,"vocab":{{{}}}}}}})",
      added.json(), settings["tokenize_chinese_chars"].flag(true),
      settings["strip_accents"].flag(lowercase), lowercase, sep, cls,
      json_string(content_of(settings["unk_token"], "[UNK]")), entries);
}

}  // namespace gpurun
