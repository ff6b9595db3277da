#include "trainer/data/tokenizers/subword/added_tokens.h"

#include <fmt/core.h>

#include <algorithm>

#include "trainer/data/tokenizers/subword/pre_tokenizer.h"

namespace gpurun::subword {
namespace {

bool is_within_a_word(std::string_view text, std::size_t start, std::size_t end) {
  const std::size_t before = start > 0 ? previous_start(text, start) : start;
  std::size_t after = end;
  if (end < text.size()) next_code(text, after);
  return is_word_character(text.substr(before, start - before)) ||
         is_word_character(text.substr(end, after - end));
}

}  // namespace

AddedTokens::AddedTokens(const Setting& list, const Vocabulary& vocabulary,
                         const Normalizer& normalizer)
    : special_(vocabulary.tokens.size()) {
  constexpr std::size_t kMostBytes = std::size_t{2} << 20;
  if (list.is_null()) return;
  TokenId next_id = vocabulary.size;
  std::size_t bytes = 0;
  std::size_t work = 0;
  for (const Setting& entry : list.items()) {
    entry.allow({"id", "content", "single_word", "lstrip", "rstrip", "normalized", "special"});
    const std::string_view content = entry["content"].text();
    if (content.empty()) continue;
    // `tokenizers` numbers them in this way, whatever `id` says.
    TokenId id = id_of(content);
    if (id == kNoToken) id = vocabulary.trie.walk(content).id;
    if (id == kNoToken) id = next_id++;
    contents_.insert(content, id);
    const bool special = entry["special"].flag(false);
    if (id >= std::ssize(special_)) special_.resize(id + 1);
    if (special) special_[id] = true;

    const bool normalized = entry["normalized"].flag(!special);
    const Token& token = tokens_[id] = {
        .spelling = normalized ? normalizer.apply(content, &work) : std::string(content),
        .single_word = entry["single_word"].flag(false),
        .lstrip = entry["lstrip"].flag(false),
        .rstrip = entry["rstrip"].flag(false)};
    if (token.spelling.empty() || token.spelling.size() > kMostTokenBytes) {
      entry.refuse(fmt::format("the normalizer turns it into {} bytes", token.spelling.size()));
    }
    bytes += std::max(content.size(), token.spelling.size());
    if (bytes > kMostBytes) list.refuse(fmt::format("they take more than {} bytes", kMostBytes));
    if (work > kMostBytes) list.refuse("the normalizer takes too long over them");
    Finder& finder = normalized ? normalized_ : raw_;
    finder.trie.insert(token.spelling, id);
    finder.first_bytes.set(static_cast<unsigned char>(token.spelling.front()));
  }
}

void AddedTokens::split(Piece piece, Stage stage, const MatchSpecial& match_special,
                        std::vector<TokenId>& ids, const TakePiece& take) const {
  const Finder& finder = stage == Stage::raw ? raw_ : normalized_;
  const std::string_view text = piece.text;
  std::size_t done = 0;
  std::size_t stripped = 0;
  const auto hand_on = [&](std::string_view between) {
    if (!between.empty()) take({between, piece.first && done == 0});
  };
  for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
    end = start + 1;
    if (!finder.first_bytes[static_cast<unsigned char>(text[start])]) continue;
    TokenId id = kNoToken;
    finder.trie.for_each_match(text, start, Trie::kRoot, [&](TokenId found, std::size_t its_end) {
      id = found;
      end = its_end;
    });
    if (id == kNoToken || (special_[id] && !match_special(start, end))) continue;
    const Token& token = tokens_.at(id);
    if (token.single_word && is_within_a_word(text, start, end)) continue;
    // A token of spaces may lie among those that the one before it has stripped.
    const std::string_view between = text.substr(done, std::max(start, done) - done);
    hand_on(token.lstrip ? without_last_spaces(between) : between);
    ids.push_back(id);
    if (token.rstrip) stripped = skip_spaces(text, std::max(end, stripped));
    done = token.rstrip ? stripped : end;
  }
  hand_on(text.substr(done));
}

const std::string* AddedTokens::spelling(TokenId id) const {
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? nullptr : &found->second.spelling;
}

}  // namespace gpurun::subword
