#include "trainer/data/encoders/bag_fitter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "trainer/data/tokenizers/basic_tokenizer.h"

namespace gpurun {
namespace {

constexpr std::size_t kTermCountingBytes = 48U << 20U;
constexpr std::int64_t kSampledTexts = 1000;
constexpr std::size_t kSampledTextBytes = 16U << 10U;
/// All rows cost as much as the longest bag does.
constexpr std::int64_t kLongestBag = 384;
constexpr std::int64_t kShortestBag = 8;
/// A word of a single row may be a name or a card's number, and the model is passed on.
constexpr std::int64_t kFewestTextsOfATerm = 2;

}  // namespace

BagFitter::BagFitter(std::int64_t texts, std::int64_t columns)
    : columns_(columns), stride_(1 + texts / kSampledTexts) {}

void BagFitter::count(std::string_view term) {
  const std::int32_t id = terms_.add(term);
  counts_.resize(terms_.size());
  last_texts_.resize(terms_.size());
  if (std::exchange(last_texts_[id], texts_) != texts_) ++counts_[id];
}

void BagFitter::add(std::string_view text) {
  // Where few rows have a text, the stride alone might miss them all.
  if (texts_++ % stride_ == 0 || (!text.empty() && std::ssize(sample_) < kSampledTexts / 10))
    sample_.emplace_back(text.substr(0, kSampledTextBytes));
  BasicTokenizer tokenizer(text, TextSpec::Unit::word, PreprocessingRules::current);
  std::string pair;
  while (const auto word = tokenizer.next()) {
    count(*word);
    if (!pair.empty()) count(pair.append(" ").append(*word));
    pair = *word;
  }
  if (terms_.bytes() > kTermCountingBytes / columns_) forget_rare_terms();
}

void BagFitter::forget_rare_terms() {
  Dictionary kept;
  std::vector<std::int64_t> counts;
  for (const std::int32_t id : terms_.most_frequent(counts_, kFewestTextsOfATerm, terms_.size())) {
    if (kept.bytes() > kTermCountingBytes / columns_ / 2) break;
    kept.add(terms_[id]);
    counts.push_back(counts_[id]);
  }
  terms_ = std::move(kept);
  counts_ = std::move(counts);
  last_texts_.assign(counts_.size(), 0);
}

BagEncoder BagFitter::finish_alone() const {
  const std::vector<std::int32_t> commonest = terms_.most_frequent(
      counts_, kFewestTextsOfATerm, std::max<std::int64_t>(kMostTerms / columns_, 1));
  Dictionary chosen;
  for (const std::int32_t id : commonest) chosen.add(terms_[id]);
  BagEncoder bag{.texts = texts_, .share = 0};
  for (const std::int32_t id : commonest) {
    const std::string_view term = terms_[id];
    // A pair is found by its words. For a word, both of these are the word itself.
    const std::size_t gap = term.find(' ');
    if (chosen.find(term.substr(0, gap)) == Dictionary::kAbsent ||
        chosen.find(term.substr(gap + 1)) == Dictionary::kAbsent) {
      continue;
    }
    bag.terms.add(term);
    bag.counts.push_back(counts_[id]);
  }
  if (bag.counts.empty()) return bag;

  std::vector<double> sizes;
  std::vector<std::int64_t> lengths;
  for (const std::string& text : sample_) {
    const Bag one = bag.bag_of(text);
    sizes.push_back(one.size());
    if (!one.terms.empty()) lengths.push_back(std::ssize(one.terms));
    bag.share += one.squared_norm();
  }
  std::ranges::sort(sizes);
  std::ranges::sort(lengths);
  bag.size.scaling = fit_scaling(sizes);
  bag.share =
      std::max(bag.share / static_cast<double>(std::max<std::size_t>(lengths.size(), 1)), 1.0);
  bag.length = std::clamp(lengths.empty() ? 0 : lengths[lengths.size() * 98 / 100], kShortestBag,
                          kLongestBag);
  return bag;
}

std::vector<BagEncoder> BagFitter::finish(std::span<const BagFitter> columns) {
  std::vector<BagEncoder> bags;
  double total = 0;
  for (const BagFitter& column : columns) total += bags.emplace_back(column.finish_alone()).share;
  // As if the texts were one: a row's weights together have a length of about 1.
  for (BagEncoder& bag : bags) bag.share = std::sqrt(bag.share / std::max(total, 1.0));
  return bags;
}

}  // namespace gpurun
