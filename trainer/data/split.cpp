#include "trainer/data/split.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "common/core/random.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

std::vector<std::uint32_t> first_numbers(std::size_t count) {
  std::vector<std::uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0U);
  return numbers;
}

/// Divides `wanted` in proportion to `sizes` by largest remainders, never taking a whole class.
std::vector<std::int64_t> quotas_of(const std::vector<std::int64_t>& sizes, std::int64_t rows,
                                    std::int64_t wanted, Random& random) {
  std::vector<std::int64_t> quotas;
  std::int64_t left = wanted;
  for (const std::int64_t size : sizes) left -= quotas.emplace_back(size * wanted / rows);
  std::vector<std::uint32_t> order = first_numbers(sizes.size());
  random.shuffle(order);
  std::ranges::stable_sort(order, [&](std::uint32_t a, std::uint32_t b) {
    return sizes[a] * wanted % rows > sizes[b] * wanted % rows;
  });
  while (left > 0) {
    std::erase_if(order, [&](std::uint32_t c) { return quotas[c] + 1 >= sizes[c]; });
    if (order.empty()) break;
    for (std::size_t i = 0; i < order.size() && left > 0; ++i, --left) ++quotas[order[i]];
  }
  return quotas;
}

void hold_at_random(const SplitKeys& keys, std::int64_t wanted, Random& random,
                    std::vector<bool>& held) {
  const auto class_of = [&](std::int64_t row) -> std::size_t {
    return keys.classes.empty() ? 0 : keys.classes[row];
  };
  std::vector<std::int64_t> sizes;
  for (std::int64_t row = 0; row < keys.rows; ++row) {
    if (class_of(row) >= sizes.size()) sizes.resize(class_of(row) + 1);
    ++sizes[class_of(row)];
  }
  std::vector<std::int64_t> quotas = quotas_of(sizes, keys.rows, wanted, random);
  // Selection sampling: uniform over the subsets, with no list of the rows.
  for (std::int64_t row = 0; row < keys.rows; ++row) {
    const std::size_t c = class_of(row);
    held[row] = random.below(static_cast<std::uint32_t>(sizes[c]--)) < quotas[c];
    if (held[row]) --quotas[c];
  }
}

/// Puts each row on the side of its first copy.
void keep_copies_together(const SplitKeys& keys, std::int64_t wanted, std::vector<bool>& held) {
  struct Copies {
    std::int64_t count = 0;
    bool held = false;
  };
  const std::vector<std::uint64_t> hashes = keys.hash_inputs();
  std::unordered_map<std::uint64_t, Copies> drawn;
  for (std::size_t row = 0; row < hashes.size(); ++row) {
    if (held[row]) drawn.try_emplace(hashes[row]);
  }
  // Most rows have no copy that was drawn, and this shows it without a search.
  std::vector<bool> may_be_drawn(std::bit_ceil(16 * drawn.size()));
  const auto bit_of = [&](std::uint64_t hash) {
    return may_be_drawn[hash & (may_be_drawn.size() - 1)];
  };
  for (const auto& [hash, copies] : drawn) bit_of(hash) = true;
  const std::vector<bool> as_drawn = held;
  std::int64_t most = 0;
  for (std::size_t row = 0; row < hashes.size(); ++row) {
    const auto found = bit_of(hashes[row]) ? drawn.find(hashes[row]) : drawn.end();
    if (found == drawn.end()) continue;
    if (found->second.count++ == 0) found->second.held = held[row];
    held[row] = found->second.held;
    most = std::max(most, found->second.count);
  }
  // An input that is more frequent is a kind of row, which new data will have too.
  const std::int64_t limit = std::max<std::int64_t>(wanted / 2, 3);
  for (std::size_t row = 0; row < hashes.size() && most > limit; ++row) {
    const auto found = drawn.find(hashes[row]);
    if (found != drawn.end() && found->second.count > limit) held[row] = as_drawn[row];
  }
  const auto class_of = [&](std::size_t row) {
    return keys.classes.empty() ? 0 : keys.classes[row];
  };
  std::vector<char> trained(keys.classes.empty() ? 1 : std::ranges::max(keys.classes) + 1);
  for (std::size_t row = 0; row < hashes.size(); ++row) trained[class_of(row)] |= held[row] ? 0 : 1;
  for (std::size_t row = 0; row < hashes.size(); ++row) {
    if (trained[class_of(row)] == 0) held[row] = false;
  }
}

void hold_last(std::span<const double> times, std::int64_t wanted, std::vector<bool>& held) {
  if (times.empty()) {
    std::fill(held.end() - wanted, held.end(), true);
    return;
  }
  std::vector<std::uint32_t> order = first_numbers(times.size());
  const auto first = order.end() - wanted;
  std::nth_element(order.begin(), first, order.end(), [&](std::uint32_t a, std::uint32_t b) {
    return times[a] != times[b] ? times[a] < times[b] : a < b;
  });
  std::for_each(first, order.end(), [&](std::uint32_t row) { held[row] = true; });
}

void hold_groups(const DataRequest& request, std::span<const double> keys, std::int64_t wanted,
                 Random& random, std::vector<bool>& held) {
  std::vector<double> groups(keys.begin(), keys.end());
  std::ranges::sort(groups);
  // NOLINTNEXTLINE(modernize-use-ranges): clang 14, which builds the fuzzer, has no subranges.
  groups.erase(std::unique(groups.begin(), groups.end()), groups.end());
  if (groups.size() < 2) {
    refuse_key(request.places.of("data.validation.column"),
               fmt::format("all rows have one value in {}, so no group can be held out",
                           excerpt(request.spec.validation.column)),
               "name another column, or validate `by: random`");
  }
  const auto group_of = [&](double key) {
    return std::ranges::lower_bound(groups, key) - groups.begin();
  };
  std::vector<std::int32_t> sizes(groups.size());
  for (const double key : keys) ++sizes[group_of(key)];

  std::vector<std::uint32_t> order = first_numbers(groups.size());
  random.shuffle(order);
  std::vector<bool> chosen(groups.size());
  std::int64_t count = 0;
  for (const std::uint32_t group : order) {
    const std::int64_t with = count + sizes[group];
    chosen[group] = with < std::ssize(keys) && std::abs(with - wanted) < std::abs(count - wanted);
    if (chosen[group]) count = with;
  }
  if (count == 0) {
    chosen[*std::ranges::min_element(
        order, [&](std::uint32_t a, std::uint32_t b) { return sizes[a] < sizes[b]; })] = true;
  }
  for (std::size_t row = 0; row < keys.size(); ++row) held[row] = chosen[group_of(keys[row])];
}

}  // namespace

std::string_view name_of(Split split) {
  constexpr std::array<std::string_view, 3> kNames = {"train", "validation", "test"};
  return kNames[static_cast<std::size_t>(split)];
}

Holdout choose_holdout(const DataRequest& request, const SplitKeys& keys, Dataset& dataset) {
  const ValidationSpec& spec = request.spec.validation;
  Holdout holdout{.held = std::vector<bool>(keys.rows)};
  if (spec.source.given() || spec.fraction <= 0) return holdout;
  if (spec.folds > 0) {
    dataset.row_folds = assign_folds(request, keys);
    for (std::int64_t row = 0; row < keys.rows; ++row)
      holdout.held[row] = dataset.row_folds[row] == spec.fold;
    holdout.count = std::ranges::count(dataset.row_folds, spec.fold);
    return holdout;
  }
  const std::int64_t wanted = std::min<std::int64_t>(
      std::llround(spec.fraction * static_cast<double>(keys.rows)), keys.rows - 1);
  Random random(request.seed, RandomStream::split);
  if (wanted > 0 && spec.by == ValidationSpec::By::random) {
    hold_at_random(keys, wanted, random, holdout.held);
    if (keys.hash_inputs && request.rules != PreprocessingRules::first)
      keep_copies_together(keys, wanted, holdout.held);
  } else if (wanted > 0 && spec.by == ValidationSpec::By::last) {
    hold_last(keys.keys, wanted, holdout.held);
  } else if (wanted > 0) {
    hold_groups(request, keys.keys, wanted, random, holdout.held);
  }
  holdout.count = std::count(holdout.held.begin(), holdout.held.end(), true);
  if (holdout.count == 0) {
    dataset.notices.push_back(
        {"no_validation_rows",
         fmt::format("with {}, none can be spared for validation", pluralize(keys.rows, "row")),
         "add rows, or name a file in `data.validation`"});
  }
  return holdout;
}

}  // namespace gpurun
