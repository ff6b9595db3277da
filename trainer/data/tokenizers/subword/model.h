#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "trainer/data/tokenizers/subword/vocabulary.h"

namespace gpurun::subword {

/// The tokens that a text must not become, though the vocabulary has them.
struct BarredTokens {
  /// `kNoToken` is not allowed either.
  [[nodiscard]] bool allows(TokenId id) const {
    return id != kNoToken && (by_id == nullptr || !(*by_id)[id]);
  }

  const std::vector<bool>* by_id = nullptr;
};

/// A file's `model`, which cuts a word into the tokens of a vocabulary that outlives it.
class Model {
 public:
  virtual ~Model() = default;
  /// `word` is valid UTF-8, and not empty.
  virtual void append_ids(std::string_view word, BarredTokens barred,
                          std::vector<TokenId>& ids) const = 0;
};

[[nodiscard]] std::unique_ptr<Model> read_word_piece(const Setting& model, const Vocabulary&);
[[nodiscard]] std::unique_ptr<Model> read_bpe(const Setting& model, const Vocabulary&);
[[nodiscard]] std::unique_ptr<Model> read_unigram(const Setting& model, const Vocabulary&);

}  // namespace gpurun::subword
