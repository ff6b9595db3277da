#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "trainer/data/tokenizers/subword/model.h"

namespace gpurun::subword {
namespace {

/// The two tokens of a merge, which is written as `["a", "b"]` or as `"a b"`.
std::pair<std::string_view, std::string_view> halves_of(const Setting& merge) {
  if (merge.kind() == Document::Kind::list) {
    return {merge.pair().first.text(), merge.pair().second.text()};
  }
  const std::string_view text = merge.text(kMostTokenBytes + 1);
  if (std::ranges::count(text, ' ') != 1) merge.refuse("expected two tokens: " + shown(text));
  return {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
}

/// Byte-pair encoding: starts from characters, and merges neighbours in the order of a list.
class Bpe final : public Model {
 public:
  Bpe(const Setting& model, const Vocabulary& vocabulary)
      : trie_(vocabulary.trie),
        bytes_(vocabulary, model["byte_fallback"].flag(false)),
        unknown_(model["unk_token"].is_null() ? kNoToken : vocabulary.id_named(model["unk_token"])),
        fuse_unknown_(model["fuse_unk"].flag(false)),
        whole_words_(model["ignore_merges"].flag(false)) {
    model.allow({"vocab", "merges", "dropout", "unk_token", "continuing_subword_prefix",
                 "end_of_word_suffix", "fuse_unk", "byte_fallback", "ignore_merges"});
    if (!model["dropout"].is_null() && model["dropout"].number() != 0) {
      refuse_unbuilt(model.where(), "the setting 'dropout', which makes the tokens random");
    }
    for (const std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!model[key].text_or("").empty()) {
        refuse_unbuilt(model.where(), fmt::format("the setting '{}' for BPE", key));
      }
    }
    read_merges(model["merges"].items());
  }

  void append_ids(std::string_view word, BarredTokens barred,
                  std::vector<TokenId>& ids) const override {
    if (const TokenId id = whole_words_ ? trie_.walk(word).id : kNoToken; barred.allows(id)) {
      ids.push_back(id);
      return;
    }
    const std::size_t start = ids.size();
    append_characters(word, barred, ids);
    if (ids.size() - start < 2) return;
    merge(std::span(ids).subspan(start), barred);
    ids.erase(std::remove(ids.begin() + start, ids.end(), kNoToken), ids.end());
  }

 private:
  struct Links {
    std::size_t previous;
    std::size_t next;
  };
  /// A merge's rank above the place of its left token, so that the least comes first.
  using Candidate = std::uint64_t;
  static constexpr int kPlaceBits = 40;

  void read_merges(const std::vector<Setting>& merges) {
    merges_.reserve(merges.size());
    for (const Setting& merge : merges) {
      if (merge.kind() == Document::Kind::text && merge.text().starts_with("#version")) continue;
      const auto [left, right] = halves_of(merge);
      const Trie::Node first = trie_.walk(left);
      const TokenId second = trie_.walk(right).id;
      const TokenId both = trie_.walk(right, first).id;
      if (first.id == kNoToken || second == kNoToken || both == kNoToken) {
        merge.refuse(fmt::format("the vocabulary lacks {}, {} or the two as one", shown(left),
                                 shown(right)));
      }
      merges_.at(first.id, second) = {static_cast<std::int32_t>(merged_.size()), both};
      merged_.push_back(both);
    }
  }

  void append_characters(std::string_view word, BarredTokens barred,
                         std::vector<TokenId>& ids) const {
    // As in `tokenizers`, an unknown character is written only when a known one follows.
    bool pending = false;
    for (std::size_t at = 0; at < word.size();) {
      const std::size_t start = at;
      next_code(word, at);
      const std::string_view character = word.substr(start, at - start);
      if (const TokenId id = trie_.walk(character).id; barred.allows(id)) {
        if (pending) ids.push_back(unknown_);
        pending = false;
        ids.push_back(id);
      } else if (bytes_.covers(character)) {
        for (const char byte : character) ids.push_back(bytes_.id_of(byte));
      } else if (unknown_ != kNoToken) {
        if (pending && !fuse_unknown_) ids.push_back(unknown_);
        pending = true;
      }
    }
    if (pending) ids.push_back(unknown_);
  }

  /// Leaves `kNoToken` in the place of each right half. A word may be a whole book, so the
  /// candidates wait in a heap.
  void merge(std::span<TokenId> ids, BarredTokens barred) const {
    thread_local std::vector<Links> links;
    thread_local std::vector<Candidate> heap;
    links.resize(ids.size());
    heap.clear();
    const auto merge_at = [&](std::size_t left) -> const PairMap::Entry* {
      if (left >= ids.size() || ids[left] == kNoToken) return nullptr;
      const std::size_t right = links[left].next;
      return right < ids.size() ? merges_.find(ids[left], ids[right]) : nullptr;
    };
    const auto offer = [&](std::size_t left) {
      const PairMap::Entry* found = merge_at(left);
      if (!found || !barred.allows(found->id)) return;
      heap.push_back(static_cast<Candidate>(found->index) << kPlaceBits | left);
      std::ranges::push_heap(heap, std::greater{});
    };
    for (std::size_t i = 0; i < ids.size(); ++i) {
      links[i] = {i > 0 ? i - 1 : ids.size(), i + 1};
      offer(i);
    }
    while (!heap.empty()) {
      const TokenId both = merged_[heap.front() >> kPlaceBits];
      const std::size_t left = heap.front() & ((Candidate{1} << kPlaceBits) - 1);
      std::ranges::pop_heap(heap, std::greater{});
      heap.pop_back();
      // Another merge may have taken one of the two since.
      if (const PairMap::Entry* now = merge_at(left); !now || now->id != both) continue;
      const std::size_t right = links[left].next;
      ids[left] = both;
      ids[right] = kNoToken;
      links[left].next = links[right].next;
      if (links[left].next < ids.size()) links[links[left].next].previous = left;
      offer(links[left].previous);
      offer(left);
    }
  }

  const Trie& trie_;
  ByteFallback bytes_;
  TokenId unknown_;
  bool fuse_unknown_;
  bool whole_words_;
  PairMap merges_;               ///< From two ids to their merge's rank and id.
  std::vector<TokenId> merged_;  ///< By rank.
};

}  // namespace

std::unique_ptr<Model> read_bpe(const Setting& model, const Vocabulary& vocabulary) {
  return std::make_unique<Bpe>(model, vocabulary);
}

}  // namespace gpurun::subword
