#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/tokenizers/subword/settings.h"
#include "trainer/data/tokenizers/subword/trie.h"

namespace gpurun::subword {

/// A model's `vocab`: an object from tokens to ids, or a list of tokens with their scores.
struct Vocabulary {
  explicit Vocabulary(const Setting& vocab);

  /// The id of the token that `setting` names, which must have one.
  [[nodiscard]] TokenId id_named(const Setting& setting) const;

  Trie trie;
  std::vector<std::string> tokens;  ///< By id; empty where there is none.
  std::vector<double> scores;
  TokenId size = 0;  ///< As `tokenizers` counts it, which numbers added tokens from here.
};

/// The tokens `<0x00>` to `<0xFF>`, which spell what a vocabulary otherwise lacks.
class ByteFallback {
 public:
  ByteFallback(const Vocabulary& vocabulary, bool enabled);
  [[nodiscard]] bool covers(std::string_view bytes) const;
  [[nodiscard]] TokenId id_of(char byte) const { return ids_[static_cast<unsigned char>(byte)]; }

 private:
  std::array<TokenId, 256> ids_{};
};

}  // namespace gpurun::subword
