#include "trainer/data/tokenizers/subword/vocabulary.h"

#include <fmt/core.h>

#include <algorithm>

namespace gpurun::subword {

Vocabulary::Vocabulary(const Setting& vocab) {
  constexpr std::size_t kMostNodes = 4'000'000;
  const bool scored = vocab.kind() == Document::Kind::list;
  const std::vector<Setting> entries = scored ? vocab.items() : vocab.members();
  if (entries.empty() || entries.size() > kMostIds) {
    vocab.refuse(fmt::format("expected 1 to {} tokens, but found {}", kMostIds, entries.size()));
  }
  trie.reserve(2 * entries.size());
  tokens.resize(entries.size());
  for (const Setting& entry : entries) {
    const std::string_view token = scored ? entry.pair().first.text() : entry.key();
    const TokenId id = scored ? size : entry.count();
    if (token.size() > kMostTokenBytes) {
      entry.refuse(fmt::format("it is longer than {} bytes", kMostTokenBytes));
    }
    if (scored) scores.push_back(entry.pair().second.number());
    if (trie.insert(token, id) == kNoToken || scored) ++size;
    if (trie.nodes() > kMostNodes) {
      vocab.refuse(fmt::format("its tokens have more than {} different starts", kMostNodes));
    }
    if (id >= std::ssize(tokens)) tokens.resize(id + 1);
    tokens[id] = token;
  }
}

TokenId Vocabulary::id_named(const Setting& setting) const {
  const TokenId id = trie.walk(setting.text()).id;
  if (id == kNoToken) setting.refuse("the vocabulary lacks " + shown(setting.text()));
  return id;
}

ByteFallback::ByteFallback(const Vocabulary& vocabulary, bool enabled) {
  for (std::size_t byte = 0; byte < ids_.size(); ++byte) {
    ids_[byte] = enabled ? vocabulary.trie.walk(fmt::format("<0x{:02X}>", byte)).id : kNoToken;
  }
}

bool ByteFallback::covers(std::string_view bytes) const {
  return std::ranges::all_of(bytes, [this](char byte) { return id_of(byte) != kNoToken; });
}

}  // namespace gpurun::subword
