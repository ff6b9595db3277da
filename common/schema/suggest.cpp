#include "common/schema/suggest.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/schema/node.h"

namespace gpurun::schema {
namespace {

/// Words of PyTorch and Keras that look nothing like ours.
constexpr auto kSynonyms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"lr", "learning_rate"},
    {"steps", "max_steps"},
    {"patience", "early_stopping"},
    {"label", "target"},
    {"labels", "targets"},
    {"sep", "delimiter"},
    {"linear", "dense"},
    {"out_features", "units"},
    {"out_channels", "filters"},
    {"p", "rate"},
    {"swish", "silu"},
    {"num_workers", "workers"},
});

/// The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

/// Without case and separators, so that `BatchNorm` is `batch_norm`.
std::string skeleton(std::string_view name) {
  constexpr std::size_t kLongestName = 40;
  std::string letters = lowercase(name.substr(0, kLongestName));
  std::erase_if(letters, [](char c) { return c == '_' || c == '-' || c == ' '; });
  return letters;
}

}  // namespace

std::string nearest_name(std::string_view typed, const std::vector<std::string>& names) {
  const std::string word = skeleton(typed);
  for (const auto& [theirs, ours] : kSynonyms) {
    if (word == skeleton(theirs) && std::ranges::count(names, ours) > 0) return std::string(ours);
  }
  std::string nearest;
  std::size_t least = std::string::npos;
  for (const std::string& name : names) {
    const std::string candidate = skeleton(name);
    const std::size_t distance = edit_distance(word, candidate);
    const bool contained =
        std::min(word.size(), candidate.size()) >= 3 &&
        (word.find(candidate) != std::string::npos || candidate.find(word) != std::string::npos);
    if ((contained || distance <= (candidate.size() + 1) / 3) && distance < least) {
      least = distance;
      nearest = name;
    }
  }
  return nearest;
}

}  // namespace gpurun::schema
