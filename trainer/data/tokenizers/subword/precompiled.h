#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/tokenizers/subword/replace.h"

namespace gpurun::subword {

/// SentencePiece's table of replacements: a double-array trie, whose leaves point into a block of
/// texts that each end with NUL.
class Precompiled {
 public:
  explicit Precompiled(const Setting& step);
  std::string operator()(std::string_view text, const GrowthLimit& limit) const;

 private:
  /// The replacement for the shortest start of `key` that has one.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const;

  std::vector<std::uint32_t> units_;
  std::string texts_;
  std::string where_;
};

}  // namespace gpurun::subword
