#include "trainer/data/checks/checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "common/core/pages.h"
#include "common/core/random.h"
#include "trainer/data/checks/check_input.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

constexpr std::int64_t kFewestRows = 256;
constexpr std::int64_t kMostBytes = 16 << 20;
/// Rows are taken in runs, so that a store which is not in memory is read in few places.
constexpr std::int64_t kMostRuns = 1024;
constexpr std::size_t kMappedAround = 2 << 20;

/// Stretches of `length` rows.
struct Runs {
  std::vector<std::int64_t> firsts;
  std::int64_t length = 0;
};

Runs choose_runs(std::int64_t rows, std::int64_t wanted) {
  if (rows <= wanted) return {{0}, rows};
  const std::int64_t count = std::min(wanted, kMostRuns);
  Runs runs{.length = wanted / count};
  Random random(0, RandomStream::split);
  for (std::int64_t run = 0; run < count; ++run) {
    const std::int64_t from = rows * run / count;
    const std::int64_t slack = rows * (run + 1) / count - from - runs.length;
    runs.firsts.push_back(from + random.below(static_cast<std::uint32_t>(slack + 1)));
  }
  return runs;
}

std::vector<std::byte> copy_of(const Runs& runs, std::span<const std::byte> rows,
                               std::int64_t row_bytes) {
  const auto run_at = [&](std::int64_t first) {
    return rows.subspan(first * row_bytes, runs.length * row_bytes);
  };
  set_read_around(rows, false);
  for (const std::int64_t first : runs.firsts) fetch_ahead(run_at(first));
  std::vector<std::byte> copy;
  copy.reserve(runs.firsts.size() * runs.length * row_bytes);
  std::size_t dropped = 0;
  for (const std::int64_t first : runs.firsts) {
    const std::span<const std::byte> run = run_at(first);
    copy.insert(copy.end(), run.begin(), run.end());
    // The kernel maps the cached pages around those that are touched, and that adds up to all.
    const std::size_t start = first * row_bytes;
    drop_pages(
        rows.first(start).subspan(std::exchange(dropped, start - std::min(start, kMappedAround))));
  }
  drop_pages(rows);
  set_read_around(rows, true);
  return copy;
}

using Kind = StoredColumn::Kind;

constexpr std::int64_t kMostInputs = 100'000;
constexpr std::int64_t kMostTargets = 64;

void add_features(const std::vector<Feature>& features, const RecordFormat& format,
                  std::vector<StoredColumn>& columns) {
  std::int64_t position = format.columns_offset() / 4;
  std::int64_t slot = position + format.columns().values;
  for (const Feature& feature : features) {
    for (std::int64_t i = 0; i < feature.values(); ++i) {
      columns.push_back({.kind = Kind::scaled, .name = feature.column, .position = position++});
    }
    if (feature.type() == ColumnType::category) {
      columns.push_back({.kind = Kind::category, .name = feature.column, .position = slot++});
    }
  }
}

/// Those of the inputs, then the targets. Pixels and tokens have none, and neither has an array
/// that is wider than a table can be.
std::vector<StoredColumn> stored_columns(const Dataset& dataset,
                                         const Preprocessing& preprocessing) {
  const RecordFormat& format = dataset.train.format;
  std::vector<StoredColumn> columns;
  add_features(preprocessing.features, format, columns);
  const std::int64_t channels = dataset.input.channels;
  if (columns.empty() && format.encoding == Encoding::floats && channels <= kMostInputs) {
    for (std::int64_t i = 0; i < channels; ++i) {
      columns.push_back({.kind = preprocessing.array.scalings.empty() ? Kind::number : Kind::scaled,
                         .position = i,
                         .stride = format.values > channels ? channels : 0});
    }
  }
  const TargetInfo& target = dataset.target;
  const bool named = preprocessing.of_table() || !dataset.columns.empty();
  for (std::int64_t i = 0; i < std::min(std::ssize(target.mean), kMostTargets); ++i) {
    columns.push_back({.kind = Kind::target,
                       .name = named ? target.names[i] : "",
                       .position = i,
                       .mean = target.mean[i],
                       .scale = target.scale[i]});
  }
  return columns;
}

}  // namespace

RowSample::RowSample(const Records& records, std::int64_t bytes) : format_(records.format) {
  // A narrow row costs as much to judge as a few values do.
  const std::int64_t row_bytes =
      std::max<std::int64_t>(format_.input_bytes() + format_.target_bytes(), 64);
  const std::int64_t fewest = std::clamp<std::int64_t>(kMostBytes / row_bytes, 1, kFewestRows);
  const Runs runs = choose_runs(records.rows, std::max(bytes / row_bytes, fewest));
  inputs_ = copy_of(runs, records.inputs, format_.input_bytes());
  targets_ = copy_of(runs, records.targets, format_.target_bytes());
}

std::string StoredColumn::label() const {
  if (kind == Kind::target) {
    if (!name.empty()) return "the target " + excerpt(name);
    return position == 0 ? "the target" : fmt::format("target {}", position);
  }
  if (!name.empty()) return "the column " + excerpt(name);
  return fmt::format("{} {}", stride > 0 ? "channel" : "input", position);
}

bool StoredColumn::stores(double value, float stored) const {
  // An array's inputs are not bounded, as standardised values are.
  return (kind == Kind::number ? static_cast<float>(value) : standardise(value, mean, scale)) ==
         stored;
}

double StoredColumn::original(float stored) const {
  if (stores(0, stored)) return 0;
  const double near = stored * scale + mean;
  for (int digits = 1; digits < 17; ++digits) {
    const std::string text = fmt::format("{:.{}g}", near, digits);
    double rounded = 0;
    std::from_chars(text.data(), text.data() + text.size(), rounded);
    if (stores(rounded, stored)) return rounded;
  }
  return near;
}

std::vector<ScoredSplit> scored_splits(const Dataset& dataset) {
  std::vector<ScoredSplit> splits;
  if (dataset.validation.rows > 0) splits.push_back({"validation", &dataset.validation});
  if (dataset.test.rows > 0) splits.push_back({"test", &dataset.test});
  return splits;
}

std::vector<Notice> check_data(const Dataset& dataset) {
  constexpr std::int64_t kSampleBytes = 2 << 20;
  if (dataset.target.task == Task::language_model) return {};
  const Preprocessing preprocessing =
      read_preprocessing(dataset.preprocessing, "the prepared data");
  const CheckInput input{.dataset = dataset,
                         .preprocessing = preprocessing,
                         .train = RowSample(dataset.train, kSampleBytes),
                         .columns = stored_columns(dataset, preprocessing)};
  std::vector<Notice> warnings;
  if (dataset.train.rows == 0) return warnings;
  for (const auto check :
       {check_targets, check_leaks, check_codes, check_wild_values, check_tokens, check_repeats}) {
    check(input, warnings);
  }
  return warnings;
}

}  // namespace gpurun
