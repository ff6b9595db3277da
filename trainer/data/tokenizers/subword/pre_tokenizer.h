#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "trainer/data/tokenizers/subword/settings.h"
#include "trainer/data/tokenizers/subword/splitter.h"

namespace gpurun::subword {

/// A file's `pre_tokenizer`, which cuts a text into the words that no token reaches beyond.
class PreTokenizer {
 public:
  using Step = std::function<void(Piece, const TakePiece&)>;

  PreTokenizer(const Setting& setting, bool after_normalizer);
  /// What takes pieces, and hands their words to `take`. A word is valid during that call.
  [[nodiscard]] TakePiece feeding(TakePiece take) const;

 private:
  void add(const Setting& step, bool after_normalizer);

  std::vector<Step> steps_;
};

/// Whether the one character is a letter, a digit, an accent or a connector such as `_`.
[[nodiscard]] bool is_word_character(std::string_view character);

}  // namespace gpurun::subword
