#include <algorithm>

#include "trainer/data/tokenizers/subword/model.h"

namespace gpurun::subword {
namespace {

/// Takes the longest token again and again. A word in which that fails is unknown as a whole.
class WordPiece final : public Model {
 public:
  WordPiece(const Setting& model, const Vocabulary& vocabulary)
      : trie_(vocabulary.trie),
        inner_(trie_.walk(model["continuing_subword_prefix"].text())),
        unknown_(vocabulary.id_named(model["unk_token"])),
        most_characters_(model["max_input_chars_per_word"].count()) {
    model.allow({"vocab", "unk_token", "continuing_subword_prefix", "max_input_chars_per_word"});
  }

  void append_ids(std::string_view word, BarredTokens barred,
                  std::vector<TokenId>& ids) const override {
    const std::size_t before = ids.size();
    if (!is_too_long(word) && append_tokens(word, barred, ids)) return;
    ids.resize(before);
    ids.push_back(unknown_);
  }

 private:
  [[nodiscard]] bool is_too_long(std::string_view word) const {
    return word.size() > most_characters_ &&
           word.size() - std::ranges::count_if(word, is_continuation) > most_characters_;
  }

  bool append_tokens(std::string_view word, BarredTokens barred, std::vector<TokenId>& ids) const {
    for (std::size_t at = 0; at < word.size();) {
      TokenId longest = kNoToken;
      trie_.for_each_match(word, at, at == 0 ? Trie::kRoot : inner_,
                           [&](TokenId id, std::size_t end) {
                             if (!barred.allows(id)) return;
                             longest = id;
                             at = end;
                           });
      if (longest == kNoToken) return false;
      ids.push_back(longest);
    }
    return true;
  }

  const Trie& trie_;
  Trie::Node inner_;  ///< Where the tokens start that continue a word.
  TokenId unknown_;
  std::size_t most_characters_;
};

}  // namespace

std::unique_ptr<Model> read_word_piece(const Setting& model, const Vocabulary& vocabulary) {
  return std::make_unique<WordPiece>(model, vocabulary);
}

}  // namespace gpurun::subword
