#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "common/core/pages.h"
#include "trainer/data/checks/check_input.h"

namespace gpurun {
namespace {

constexpr double kMostPadding = 0.95;
constexpr double kMostEmpty = 0.5;
constexpr double kMostUnknown = 0.5;
/// In a handful of texts, most words are new.
constexpr std::int64_t kRowsForTokens = 200;

/// Each is from 0 to 1.
struct Shares {
  double padding = 0;  ///< Of all positions.
  double empty = 0;    ///< Of the texts.
  double unknown = 0;  ///< Of the tokens.
};

template <typename Id>
Shares shares_of(const RowSample& sample) {
  double positions = 0;
  double tokens = 0;
  double unknown = 0;
  double empty = 0;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const double before = tokens;
    for (const Id id : sample.values<Id>(i)) {
      ++positions;
      if (id != kPaddingToken) ++tokens;
      if (id == kUnknownToken) ++unknown;
    }
    if (tokens == before) ++empty;
  }
  return {.padding = 1 - tokens / positions,
          .empty = empty / static_cast<double>(sample.size()),
          .unknown = tokens > 0 ? unknown / tokens : 0};
}

int percent(double share) { return static_cast<int>(std::floor(100 * share)); }

/// Whether there was cause for a warning.
bool check_split(const CheckInput& input, const RowSample& sample, std::string_view split,
                 std::vector<Notice>& warnings) {
  const bool narrow = sample.format().encoding == Encoding::tokens16;
  const Shares shares = narrow ? shares_of<std::uint16_t>(sample) : shares_of<std::int32_t>(sample);
  const bool training = &sample == &input.train;
  const bool text = input.preprocessing.text.has_value();
  // In an array, 0 may be an ordinary id.
  if (text && shares.empty > kMostEmpty) {
    warnings.push_back({"mostly_padding",
                        fmt::format("{}% of the {} texts are empty", percent(shares.empty), split),
                        "check the files, and `data.text.column`"});
  } else if (training && shares.padding > kMostPadding) {
    warnings.push_back(
        {"mostly_padding",
         fmt::format("{}% of the positions in the training texts are {}", percent(shares.padding),
                     text ? "padding" : "0, which is usually padding"),
         text ? "set a shorter `data.text.length`" : "check how the ids were padded and cut"});
  } else if (text && shares.unknown > kMostUnknown &&
             (training || input.dataset.train.rows >= kRowsForTokens)) {
    warnings.push_back({"mostly_unknown",
                        fmt::format("{}% of the tokens in the {} texts are not in the vocabulary",
                                    percent(shares.unknown), split),
                        training ? "raise `data.text.vocabulary`, or set `data.text.unit: char`"
                                 : "check that they are of the training texts' language and kind"});
  } else {
    return false;
  }
  return true;
}

constexpr std::size_t kRowsForRepeats = 20;
/// Scored rows are looked for among the training rows only if those are no larger.
constexpr std::int64_t kMostSearchedBytes = 64 << 20;

std::uint64_t hash_of(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

/// Whether there was cause for a warning.
bool check_alike(const CheckInput& input, const RowSample& sample, std::string_view split,
                 std::vector<Notice>& warnings) {
  std::unordered_map<std::uint64_t, std::size_t> counts;
  std::size_t most = 0;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    most = std::max(most, ++counts[hash_of(sample.input(i))]);
  }
  // A few columns of a table are often alike in most rows; texts and images are not.
  const bool rich = input.dataset.input.kind != ShapeKind::vector && sample.format().values >= 16 &&
                    sample.size() >= kRowsForRepeats;
  const bool all = most == sample.size() && most >= (&sample == &input.train ? 2 : kRowsForRepeats);
  if (!all && !(rich && 2 * most > sample.size())) return false;
  warnings.push_back(
      {"identical_inputs",
       fmt::format("{} of the {} rows have the same input, so the model cannot tell them apart",
                   all ? "all" : fmt::format("{}%", 100 * most / sample.size()), split),
       input.dataset.input.kind == ShapeKind::tokens
           ? "check that the start of each text, which is what is kept, tells them apart"
           : "check how the data was saved, and which columns are used"});
  return true;
}

void check_overlap(const Records& train, const RowSample& sample, std::string_view split,
                   std::vector<Notice>& warnings) {
  if (sample.size() < kRowsForRepeats || std::ssize(train.inputs) > kMostSearchedBytes) return;
  std::unordered_set<std::uint64_t> unseen;
  for (std::size_t i = 0; i < sample.size(); ++i) unseen.insert(hash_of(sample.input(i)));
  const std::size_t distinct = unseen.size();
  const RowSample trained(train, 1 << 20);
  std::unordered_set<std::uint64_t> kinds;
  for (std::size_t i = 0; i < trained.size(); ++i) kinds.insert(hash_of(trained.input(i)));
  // Where few inputs are possible, every split has the same ones.
  if (2 * kinds.size() < trained.size() || 2 * distinct < sample.size()) return;
  const std::int64_t size = train.format.input_bytes();
  const std::int64_t stretch = 1 + (4 << 20) / size;
  for (std::int64_t row = 0; row < train.rows; ++row) {
    unseen.erase(hash_of(train.inputs.subspan(row * size, size)));
    if ((row + 1) % stretch == 0) drop_pages(train.inputs.first(row * size));
  }
  // The training file, less its validation rows, has nine tenths of itself.
  if (unseen.size() * 5 > distinct) return;
  warnings.push_back({"scored_rows_trained",
                      fmt::format("{}% of the {} inputs are also training inputs, so their score "
                                  "says little about new data",
                                  100 * (distinct - unseen.size()) / distinct, split),
                      "score rows that the model is not trained on"});
}

}  // namespace

void check_tokens(const CheckInput& input, std::vector<Notice>& warnings) {
  // Only the tokenizer knows what packed ids mean, so their writer judges them.
  if (input.dataset.input.kind != ShapeKind::tokens || input.dataset.input.packed) return;
  if (check_split(input, input.train, "training", warnings)) return;
  for (const auto& [split, records] : scored_splits(input.dataset)) {
    check_split(input, RowSample(*records, 1 << 20), split, warnings);
  }
}

void check_repeats(const CheckInput& input, std::vector<Notice>& warnings) {
  if (check_alike(input, input.train, "training", warnings)) return;
  for (const auto& [split, records] : scored_splits(input.dataset)) {
    const RowSample sample(*records, 1 << 20);
    if (!check_alike(input, sample, split, warnings)) {
      check_overlap(input.dataset.train, sample, split, warnings);
    }
  }
}

}  // namespace gpurun
