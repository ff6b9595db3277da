#pragma once

#include <string_view>

#include "trainer/data/tokenizers/subword/pair_map.h"
#include "trainer/data/tokenizers/subword/subword_tokenizer.h"
#include "trainer/data/tokenizers/subword/unicode.h"

namespace gpurun::subword {

inline constexpr TokenId kNoToken = -1;

/// Tokens by their characters. All texts are valid UTF-8.
class Trie {
 public:
  /// Where a text leads: `index` is the node, and `id` the token that ends there, if any.
  using Node = PairMap::Entry;
  static constexpr Node kRoot{0, kNoToken};
  static constexpr Node kNowhere{-1, kNoToken};

  [[nodiscard]] std::size_t nodes() const { return edges_.size(); }
  void reserve(std::size_t nodes) { edges_.reserve(nodes); }

  /// Returns the id that the token had before. An empty token is never found.
  TokenId insert(std::string_view token, TokenId id) {
    Node* node = nullptr;
    for (std::size_t at = 0; at < token.size();) {
      node = &edges_.at(node ? node->index : kRoot.index, next_code(token, at));
      if (node->index == kRoot.index) node->index = static_cast<std::int32_t>(edges_.size());
    }
    if (!node) return kNoToken;
    const TokenId before = node->id;
    node->id = id;
    return before;
  }

  [[nodiscard]] Node walk(std::string_view text, Node node = kRoot) const {
    for (std::size_t at = 0; at < text.size();) {
      const Node* next = edges_.find(node.index, next_code(text, at));
      if (!next) return kNowhere;
      node = *next;
    }
    return node;
  }

  /// Calls `found(id, end)` for each token that `text` has at `at`, the shortest first.
  template <typename Found>
  void for_each_match(std::string_view text, std::size_t at, Node start, Found found) const {
    for (const Node* node = &start; at < text.size();) {
      node = edges_.find(node->index, next_code(text, at));
      if (!node) return;
      if (node->id != kNoToken) found(node->id, at);
    }
  }

 private:
  PairMap edges_;
};

}  // namespace gpurun::subword
