#include "trainer/data/sources/json/epoch_dates.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/cells.h"

namespace gpurun {
namespace {

using Epoch = ColumnKey::Epoch;

constexpr std::uint64_t kSecond = 1000;
constexpr std::uint64_t kMinute = 60 * kSecond;
constexpr std::uint64_t kDay = 1440 * kMinute;

double start_of_year(int year) { return (year - 1970) * 365.25 * kDay; }

/// Null unless the file has this column, and keys.
template <typename File>
auto* key_of(File& file, std::size_t column) {
  const std::size_t position = file.positions[column];
  return position < file.layout.keys.size() ? &file.layout.keys[position] : nullptr;
}

bool is_left_to_guess(const std::string& name, const DataSpec& spec) {
  const auto is_it = [&](const std::string& other) {
    return loose_heading(other) == loose_heading(name);
  };
  return std::ranges::none_of(spec.target, is_it) &&
         std::ranges::none_of(spec.types, [&](const auto& entry) { return is_it(entry.first); });
}

}  // namespace

Epoch epoch_of(const SurveyedKey& key) {
  if (key.wholes == 0) return Epoch::unknown;
  const auto least = static_cast<double>(key.least);
  const auto most = static_cast<double>(key.most);
  const auto within = [&](int first, int last) {
    return least >= start_of_year(first) && most <= start_of_year(last);
  };
  const bool of_days = key.divisor % kDay == 0;
  // Smaller numbers are rather Unix seconds, or 20240131.
  if (std::max(-least, most) < 1e10) return of_days ? Epoch::possible : Epoch::unknown;
  if (key.wholes != key.values || !within(1700, 2240)) return Epoch::possible;
  // Up to ten years are rather a duration.
  if (of_days) return within(1970, 1980) ? Epoch::plausible : Epoch::likely;

  const std::string name = loose_heading(key.path);
  const auto ends_in = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](auto ending) { return name.ends_with(ending); });
  };
  if (ends_in({"_at", "date", "timestamp"}) || key.path.ends_with("At") ||
      (ends_in({"time", "modified"}) && within(1985, 2060))) {
    return Epoch::likely;
  }
  // Amounts are rounded to powers of ten, and times to seconds or minutes.
  const bool by_clock = key.divisor % kMinute == 0 || key.divisor == kSecond;
  if (by_clock && within(1985, 2060)) return Epoch::likely;
  if (key.divisor == 1 && within(2005, 2040) && most - least > kDay) return Epoch::likely;
  return by_clock && most > start_of_year(1980) ? Epoch::plausible : Epoch::possible;
}

void settle_epoch_dates(std::span<Table::File> files, const std::vector<std::string>& names,
                        const DataSpec& spec) {
  for (std::size_t column = 0; column < names.size(); ++column) {
    std::vector<ColumnKey*> keys;
    for (Table::File& file : files) {
      if (ColumnKey* key = key_of(file, column); key != nullptr && key->epoch != Epoch::unknown)
        keys.push_back(key);
    }
    const bool open = !keys.empty() && is_left_to_guess(names[column], spec);
    const bool dates =
        open && 2 * std::ranges::count(keys, Epoch::likely, &ColumnKey::epoch) >= std::ssize(keys);
    for (ColumnKey* key : keys) {
      if (dates) key->numbers = ColumnKey::Numbers::milliseconds;
      if (!open) key->epoch = Epoch::possible;
    }
  }
}

void report_epoch_dates(std::span<const Table::File> files, const std::vector<std::string>& names,
                        std::vector<Notice>& notices) {
  std::vector<std::string> dates;
  std::vector<std::string> numbers;
  for (std::size_t column = 0; column < names.size(); ++column) {
    for (const Table::File& file : files) {
      const ColumnKey* key = key_of(file, column);
      if (file.further || key == nullptr || key->epoch < Epoch::plausible) continue;
      (key->numbers == ColumnKey::Numbers::milliseconds ? dates : numbers).push_back(names[column]);
      break;
    }
  }
  if (!dates.empty()) {
    notices.push_back(
        {"dates_guessed",
         fmt::format("the numbers in {} are read as dates, in milliseconds since 1970",
                     excerpts(dates)),
         fmt::format("if they are amounts, set `data.types: {{{}: number}}`", excerpt(dates[0]))});
  }
  if (!numbers.empty()) {
    notices.push_back(
        {"dates_guessed",
         fmt::format("the numbers in {} are read as amounts, and may be milliseconds since 1970",
                     excerpts(numbers)),
         fmt::format("if they are dates, set `data.types: {{{}: date}}`", excerpt(numbers[0]))});
  }
}

}  // namespace gpurun
