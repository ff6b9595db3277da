#include "trainer/data/tokenizers/subword/subword_tokenizer.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "trainer/data/tokenizers/subword/added_tokens.h"
#include "trainer/data/tokenizers/subword/decoder.h"
#include "trainer/data/tokenizers/subword/model.h"
#include "trainer/data/tokenizers/subword/post_processor.h"
#include "trainer/data/tokenizers/subword/pre_tokenizer.h"

namespace gpurun {
namespace subword {
namespace {

std::unique_ptr<Model> read_model(const Setting& model, const Vocabulary& vocabulary) {
  // Old files give no type.
  std::string_view guess = "WordLevel";
  if (!model["max_input_chars_per_word"].is_null()) guess = "WordPiece";
  if (!model["merges"].is_null()) guess = "BPE";
  if (!vocabulary.scores.empty()) guess = "Unigram";
  const std::string_view type = model["type"].text_or(guess);
  if (type == "WordPiece") return read_word_piece(model, vocabulary);
  if (type == "BPE") return read_bpe(model, vocabulary);
  if (type == "Unigram") return read_unigram(model, vocabulary);
  refuse_unbuilt(model.where(), "the model " + shown(type));
}

/// From one offset of a text up to another.
using Stretch = std::pair<std::size_t, std::size_t>;

}  // namespace
}  // namespace subword

struct SubwordTokenizer::Parts {
  explicit Parts(const subword::Setting& file)
      : normalizer(file["normalizer"]),
        pre_tokenizer(file["pre_tokenizer"], !normalizer.empty()),
        vocabulary(file["model"]["vocab"]),
        model(subword::read_model(file["model"], vocabulary)),
        added(file["added_tokens"], vocabulary, normalizer),
        post_processor(file["post_processor"], id_count()),
        decoder(file["decoder"]) {}

  [[nodiscard]] TokenId id_count() const {
    return static_cast<TokenId>(added.special_by_id().size());
  }

  /// Beyond the first `wanted` ids and one more, some may be missing. No special token is matched
  /// that touches a stretch in `plain`.
  [[nodiscard]] std::vector<TokenId> ids_of(
      std::string_view text, bool match_special,
      std::size_t wanted = std::numeric_limits<std::size_t>::max(),
      std::span<const subword::Stretch> plain = {}) const {
    using Stage = subword::AddedTokens::Stage;
    using subword::Piece;
    if (!subword::is_utf8(text)) return ids_of(subword::repaired(text), match_special, wanted);
    std::vector<TokenId> ids;
    ids.reserve(std::min(wanted, text.size() / 3));
    const subword::BarredTokens barred{match_special && plain.empty() ? nullptr
                                                                      : &added.special_by_id()};
    const subword::TakePiece cut = pre_tokenizer.feeding([&](Piece word) {
      if (ids.size() <= wanted) model->append_ids(word.text, barred, ids);
    });
    const subword::GrowthLimit limit = normalizer.limit_for(text.size());
    std::size_t normalized_bytes = 0;
    // `place` tells where an offset of `text` lies in the piece that is searched.
    const auto outside_plain = [&](auto place) {
      return [&, place](std::size_t start, std::size_t end) {
        return match_special && std::ranges::none_of(plain, [&](subword::Stretch stretch) {
                 return std::max(start, place(stretch.first)) <
                        std::min(end, place(stretch.second));
               });
      };
    };
    added.split({text, true}, Stage::raw, outside_plain(std::identity{}), ids, [&](Piece raw) {
      const std::string normalized = normalizer.apply(raw.text);
      limit.check(normalized_bytes += normalized.size());
      const auto place = [&](std::size_t offset) -> std::size_t {
        const auto first = static_cast<std::size_t>(raw.text.data() - text.data());
        if (offset <= first) return 0;
        if (offset >= first + raw.text.size()) return normalized.size();
        if (normalizer.empty()) return offset - first;
        return normalizer.apply(raw.text.substr(0, offset - first)).size();
      };
      added.split({normalized, raw.first}, Stage::normalized, outside_plain(place), ids, cut);
    });
    return ids;
  }

  subword::Normalizer normalizer;
  subword::PreTokenizer pre_tokenizer;
  subword::Vocabulary vocabulary;
  std::unique_ptr<subword::Model> model;
  subword::AddedTokens added;
  subword::PostProcessor post_processor;
  subword::Decoder decoder;
};

SubwordTokenizer::SubwordTokenizer(std::string_view json, std::string where) {
  const subword::Document document(json, std::move(where));
  const subword::Setting file(document);
  if (const std::string_view version = file["version"].text_or("1.0"); version != "1.0") {
    subword::refuse_unbuilt(file.where(), "the version " + subword::shown(version));
  }
  file.allow({"version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer",
              "model", "post_processor", "decoder"});
  parts_ = std::make_shared<Parts>(file);
}

EncodedText SubwordTokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  const std::size_t room = parts_->post_processor.room(1, options);
  const std::array texts{parts_->ids_of(text, options.match_special_tokens, room)};
  return parts_->post_processor.lay_out(texts, options);
}

EncodedText SubwordTokenizer::encode_pair(std::string_view first, std::string_view second,
                                          const EncodeOptions& options) const {
  const std::array texts{parts_->ids_of(first, options.match_special_tokens),
                         parts_->ids_of(second, options.match_special_tokens)};
  return parts_->post_processor.lay_out(texts, options);
}

std::vector<TokenId> SubwordTokenizer::encode_parts(std::span<const TextPart> parts) const {
  std::string text;
  std::vector<subword::Stretch> plain;
  for (const TextPart& part : parts) {
    const std::size_t start = text.size();
    text += subword::repaired(part.text);
    if (!part.match_special_tokens) plain.emplace_back(start, text.size());
  }
  return parts_->ids_of(text, true, std::numeric_limits<std::size_t>::max(), plain);
}

std::string SubwordTokenizer::decode(std::span<const TokenId> ids, bool skip_special_tokens) const {
  const std::vector<std::string>& vocabulary = parts_->vocabulary.tokens;
  const subword::AddedTokens& added = parts_->added;
  std::vector<std::string> tokens;
  for (const TokenId id : ids) {
    const std::string* token = added.spelling(id);
    if (!token && id >= 0 && id < std::ssize(vocabulary)) token = &vocabulary[id];
    if (!token || token->empty()) continue;
    // A vocabulary may have a special token twice.
    const auto special = [&] {
      return added.is_special(id) || added.is_special(added.id_of(*token));
    };
    if (!skip_special_tokens || !special()) tokens.push_back(*token);
  }
  return parts_->decoder.apply(std::move(tokens));
}

std::optional<TokenId> SubwordTokenizer::id_of(std::string_view token) const {
  if (!subword::is_utf8(token)) return std::nullopt;
  TokenId id = parts_->added.id_of(token);
  if (id == subword::kNoToken) id = parts_->vocabulary.trie.walk(token).id;
  return id == subword::kNoToken ? std::nullopt : std::optional(id);
}

bool SubwordTokenizer::is_special(TokenId id) const {
  return id >= 0 && id < id_count() && parts_->added.is_special(id);
}

TokenId SubwordTokenizer::id_count() const { return parts_->id_count(); }

}  // namespace gpurun
