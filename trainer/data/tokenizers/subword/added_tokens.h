#pragma once

#include <bitset>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "trainer/data/tokenizers/subword/normalizer.h"
#include "trainer/data/tokenizers/subword/splitter.h"
#include "trainer/data/tokenizers/subword/vocabulary.h"

namespace gpurun::subword {

/// A file's `added_tokens`, which are found in a text before the model sees it.
class AddedTokens {
 public:
  /// A token is looked for either in the text as it is given, or after the normalizer.
  enum class Stage { raw, normalized };

  AddedTokens(const Setting& list, const Vocabulary& vocabulary, const Normalizer& normalizer);

  /// Whether a special token that is spelled from one offset of the piece to another counts.
  using MatchSpecial = std::function<bool(std::size_t, std::size_t)>;

  /// Appends the ids of the tokens in `piece`. In turn with that, `take` gets what lies between.
  void split(Piece piece, Stage stage, const MatchSpecial& match_special, std::vector<TokenId>& ids,
             const TakePiece& take) const;

  [[nodiscard]] TokenId id_of(std::string_view content) const { return contents_.walk(content).id; }
  /// As it is looked for; null if the id is not an added token's.
  [[nodiscard]] const std::string* spelling(TokenId id) const;
  [[nodiscard]] bool is_special(TokenId id) const { return id != kNoToken && special_[id]; }
  /// It has a place for every id, the vocabulary's too.
  [[nodiscard]] const std::vector<bool>& special_by_id() const { return special_; }

 private:
  struct Token {
    std::string spelling;
    bool single_word = false;
    bool lstrip = false;
    bool rstrip = false;
  };
  struct Finder {
    Trie trie;
    std::bitset<256> first_bytes;
  };

  std::unordered_map<TokenId, Token> tokens_;
  Trie contents_;
  Finder raw_;
  Finder normalized_;
  std::vector<bool> special_;
};

}  // namespace gpurun::subword
