#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "trainer/data/checks/evidence.h"

namespace gpurun {
namespace {

constexpr std::size_t kRowsForRepeats = 20;
/// Scored rows are looked for among the training rows only if those are no larger.
constexpr std::int64_t kMostSearchedBytes = 64 << 20;

std::uint64_t hash_of(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

/// Whether there was cause for a warning.
bool check_alike(const Evidence& evidence, const RowSample& sample, std::string_view split,
                 std::vector<Notice>& warnings) {
  std::unordered_map<std::uint64_t, std::size_t> counts;
  std::size_t most = 0;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    most = std::max(most, ++counts[hash_of(sample.input(i))]);
  }
  // A few columns of a table are often alike in most rows; texts and images are not.
  const bool rich = evidence.dataset.input.kind != ShapeKind::vector &&
                    sample.format().values >= 16 && sample.size() >= kRowsForRepeats;
  const bool all =
      most == sample.size() && most >= (&sample == &evidence.train ? 2 : kRowsForRepeats);
  if (!all && !(rich && 2 * most > sample.size())) return false;
  warnings.push_back(
      {"identical_inputs",
       fmt::format("{} of the {} rows have the same input, so the model cannot tell them apart",
                   all ? "all" : fmt::format("{}%", 100 * most / sample.size()), split),
       evidence.dataset.input.kind == ShapeKind::tokens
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
  for (std::int64_t row = 0; row < train.rows; ++row) {
    unseen.erase(hash_of(train.inputs.subspan(row * size, size)));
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

void check_repeats(const Evidence& evidence, std::vector<Notice>& warnings) {
  if (check_alike(evidence, evidence.train, "training", warnings)) return;
  for (const auto& [split, records] : scored_splits(evidence.dataset)) {
    const RowSample sample(*records, 1 << 20);
    if (!check_alike(evidence, sample, split, warnings)) {
      check_overlap(evidence.dataset.train, sample, split, warnings);
    }
  }
}

}  // namespace gpurun
