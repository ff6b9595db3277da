#include <fmt/core.h>

#include <cmath>

#include "trainer/data/checks/evidence.h"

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
bool check_split(const Evidence& evidence, const RowSample& sample, std::string_view split,
                 std::vector<Notice>& warnings) {
  const bool narrow = sample.format().encoding == Encoding::tokens16;
  const Shares shares = narrow ? shares_of<std::uint16_t>(sample) : shares_of<std::int32_t>(sample);
  const bool training = &sample == &evidence.train;
  const bool text = evidence.preprocessing.text.has_value();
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
             (training || evidence.dataset.train.rows >= kRowsForTokens)) {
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

}  // namespace

void check_tokens(const Evidence& evidence, std::vector<Notice>& warnings) {
  if (evidence.dataset.input.kind != ShapeKind::tokens) return;
  if (check_split(evidence, evidence.train, "training", warnings)) return;
  for (const auto& [split, records] : scored_splits(evidence.dataset)) {
    check_split(evidence, RowSample(*records, 1 << 20), split, warnings);
  }
}

}  // namespace gpurun
