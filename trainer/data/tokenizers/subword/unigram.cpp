#include <algorithm>

#include "trainer/data/tokenizers/subword/model.h"

namespace gpurun::subword {
namespace {

/// Finds the tokens whose scores have the highest sum, by Viterbi's algorithm.
class Unigram final : public Model {
 public:
  Unigram(const Setting& model, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), bytes_(vocabulary, model["byte_fallback"].flag(false)) {
    constexpr double kUnknownPenalty = 10;
    model.allow({"vocab", "unk_id", "byte_fallback"});
    if (vocabulary.scores.empty()) model["vocab"].refuse("expected tokens with their scores");
    if (model["unk_id"].is_null()) refuse_unbuilt(model.where(), "Unigram without an 'unk_id'");
    unknown_ = model["unk_id"].count();
    if (unknown_ >= vocabulary.size) model["unk_id"].refuse("the vocabulary lacks this id");
    unknown_score_ = std::ranges::min(vocabulary.scores) - kUnknownPenalty;
  }

  void append_ids(std::string_view word, BarredTokens barred,
                  std::vector<TokenId>& ids) const override {
    thread_local std::vector<Path> best;
    find_paths(word, barred, best);
    const std::size_t before = ids.size();
    for (std::size_t end = word.size(); end > 0;) {
      std::size_t start = best[end].start;
      if (best[end].id == unknown_) {
        while (start > 0 && best[start].id == unknown_) start = best[start].start;
        append_unknown_backwards(word.substr(start, end - start), barred, ids);
      } else {
        ids.push_back(best[end].id);
      }
      end = start;
    }
    std::reverse(ids.begin() + before, ids.end());
  }

 private:
  /// The best way to a place in the word, with its last token.
  struct Path {
    double score = 0;
    std::size_t start = 0;
    TokenId id = kNoToken;
  };

  void find_paths(std::string_view word, BarredTokens barred, std::vector<Path>& best) const {
    best.assign(word.size() + 1, {});
    for (std::size_t start = 0, next = 0; start < word.size(); start = next) {
      next_code(word, next);
      const auto offer = [&](TokenId id, std::size_t end, double score) {
        score += best[start].score;
        if (best[end].id == kNoToken || score > best[end].score) best[end] = {score, start, id};
      };
      bool known = false;
      vocabulary_.trie.for_each_match(word, start, Trie::kRoot, [&](TokenId id, std::size_t end) {
        if (!barred.allows(id)) return;
        offer(id, end, vocabulary_.scores[id]);
        known = known || end == next;
      });
      if (!known) offer(unknown_, next, unknown_score_);
    }
  }

  void append_unknown_backwards(std::string_view run, BarredTokens barred,
                                std::vector<TokenId>& ids) const {
    if (const TokenId id = vocabulary_.trie.walk(run).id; barred.allows(id)) {
      ids.push_back(id);
    } else if (bytes_.covers(run)) {
      for (std::size_t i = run.size(); i-- > 0;) ids.push_back(bytes_.id_of(run[i]));
    } else {
      ids.push_back(unknown_);
    }
  }

  const Vocabulary& vocabulary_;
  ByteFallback bytes_;
  TokenId unknown_ = kNoToken;
  double unknown_score_ = 0;
};

}  // namespace

std::unique_ptr<Model> read_unigram(const Setting& model, const Vocabulary& vocabulary) {
  return std::make_unique<Unigram>(model, vocabulary);
}

}  // namespace gpurun::subword
