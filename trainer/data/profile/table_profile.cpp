#include "trainer/data/profile/table_profile.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "common/core/units.h"
#include "trainer/data/encoders/targets.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/byte_stream.h"
#include "trainer/data/split.h"

namespace gpurun {
namespace {

/// For the spellings of all columns together.
constexpr std::size_t kWordsBytes = 64U << 20U;
constexpr std::size_t kColumnWordsBytes = 16U << 20U;
/// Nearly every column of words shows itself within these rows, when starting over is cheap.
constexpr std::int64_t kTrialRows = 1000;
constexpr std::size_t kIdentifierSample = 2000;

/// So many columns make one stage of the pipeline, unless that gives too many stages.
constexpr std::size_t kColumnsPerStage = 4;
constexpr std::size_t kMostStages = 16;

/// Reads `validation.column`: a row's group, or its place in time.
class SplitKeyReader {
 public:
  SplitKeyReader(const Table& train, std::size_t column, ValidationSpec::By by,
                 const ColumnRole& role)
      : name_(train.names()[column]),
        by_(by),
        role_(role),
        numbers_(name_, column, {}, nullptr, role.rules),
        dates_(name_, column, {}, nullptr, role.rules) {}

  double read(std::string_view cell, const Table::File& file, std::int64_t line) {
    if (by_ == ValidationSpec::By::group) return group_of(cell);
    dates_.enter(file);
    numbers_.enter(file);
    of_dates_ = of_dates_ || parse_time(cell);
    const double key = of_dates_ ? dates_.read(cell, line) : numbers_.read(cell, line);
    for (const Diagnosis* doubt : {dates_.doubt(), numbers_.doubt()}) {
      if (doubt != nullptr) throw Error(*doubt);
    }
    if (std::isfinite(key)) return key;
    refuse_data(file.where(line),
                fmt::format("the rows cannot be ordered by {}, which is {} here", excerpt(name_),
                            excerpt(cell)),
                "use numbers or dates; or sort the file, and remove `data.validation.column`");
  }

 private:
  /// Spellings that may be one value are one group, since to part them would leak.
  [[nodiscard]] double group_of(std::string_view cell) const {
    if (const auto number = parse_number(cell)) return *number;
    std::string name(cell);
    if (role_.rules == PreprocessingRules::current)
      name = role_.type == ColumnType::category ? plain_spelling(cell) : loose_spelling(cell);
    return static_cast<double>(XXH3_64bits(name.data(), name.size()) >> 11U);
  }

  std::string name_;
  ValidationSpec::By by_;
  const ColumnRole& role_;
  NumberReader numbers_;
  DateReader dates_;
  bool of_dates_ = false;
};

/// One pass over the training rows, which adds them to the profile.
class ProfilePass {
 public:
  ProfilePass(TableProfile& profile, const Table& train, const ColumnRoles& roles,
              const DataRequest& request)
      : profile_(profile),
        targets_(roles.targets.size()),
        context_(request.context),
        source_(train) {
    for (const ColumnProfile& column : profile.columns) columns_.push_back(column.column());
    if (roles.split_key) {
      columns_.push_back(*roles.split_key);
      split_key_.emplace(train, *roles.split_key, request.spec.validation.by,
                         roles.of[*roles.split_key]);
    }
    for (const Table::File& file : train.files()) bytes_ += ByteStream(file.path).size();
  }

  /// Goes on to the end, or until `most` rows have been read in all. True at the end.
  bool run(std::int64_t most, int workers) {
    std::vector<Workspace> workspaces(workers, Workspace{RowBatch(columns_)});
    std::vector<PipelineStage> stages = {
        {true, [&](int worker) { read_targets(workspaces[worker]); }}};
    const std::size_t count = profile_.columns.size();
    const std::size_t step = std::max(kColumnsPerStage, count / kMostStages);
    for (std::size_t first = targets_; first < count; first += step) {
      stages.push_back({true, [&, first](int worker) {
                          read_columns(workspaces[worker], first, std::min(first + step, count));
                        }});
    }
    stages.push_back(
        {false, [&](int worker) { workspaces[worker].packed.pack(workspaces[worker].block); }});
    stages.push_back({true, [&](int worker) { store(workspaces[worker]); }});
    const auto fetch = [&](int worker) {
      RowBatch& batch = workspaces[worker].batch;
      if (!batch.fill(source_, static_cast<std::size_t>(most - rows_))) return false;
      rows_ += static_cast<std::int64_t>(batch.rows());
      if (worker == 0 && rows_ > kTrialRows && context_.progressed) {
        context_.progressed({"reading the table", source_.bytes_read(), bytes_});
      }
      return true;
    };
    run_pipeline(workers, fetch, stages);
    profile_.notices = source_.notices();
    return rows_ < most;
  }

 private:
  struct alignas(kCacheLine) Workspace {
    RowBatch batch;
    ColumnBlock block;
    PackedBlock packed;
  };

  void read_columns(Workspace& workspace, std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      profile_.columns[i].add(workspace.batch, i, workspace.block.column(i));
    }
  }

  /// Also drops the rows that lack one.
  void read_targets(Workspace& workspace) {
    ColumnBlock& block = workspace.block;
    block.rows = workspace.batch.rows();
    block.values.resize(block.rows * profile_.columns.size());
    read_columns(workspace, 0, targets_);
    const auto is_gap = [](double code) { return std::isnan(code); };
    if (std::ranges::none_of(std::span(block.values).first(block.rows * targets_), is_gap)) return;
    std::vector<std::size_t> kept;
    for (std::size_t row = 0; row < block.rows; ++row) {
      bool complete = true;
      for (std::size_t i = 0; i < targets_; ++i)
        complete = complete && !is_gap(block.column(i)[row]);
      if (complete) kept.push_back(row);
    }
    std::size_t to = 0;
    for (std::size_t i = 0; i < targets_; ++i) {
      for (const std::size_t row : kept) block.values[to++] = block.column(i)[row];
    }
    profile_.rows_without_target += static_cast<std::int64_t>(block.rows - kept.size());
    workspace.batch.keep(kept);
    block.rows = kept.size();
    block.values.resize(block.rows * profile_.columns.size());
  }

  void store(const Workspace& workspace) {
    profile_.parsed.append(workspace.packed);
    if (!split_key_) return;
    const RowBatch& batch = workspace.batch;
    const RowBatch::Cells cells = batch.cells(columns_.size() - 1);
    for (std::size_t row = 0; row < batch.rows(); ++row) {
      profile_.split_keys.push_back(split_key_->read(cells[row], batch.file(), batch.line(row)));
    }
  }

  TableProfile& profile_;
  std::size_t targets_;
  const PreparationContext& context_;
  alignas(kCacheLine) TableRows source_;
  std::vector<std::size_t> columns_;  ///< The profile's, then that of the split key.
  std::optional<SplitKeyReader> split_key_;
  std::int64_t rows_ = 0;
  std::int64_t bytes_ = 0;
};

bool is_settled(const TableProfile& profile, bool ended) {
  return std::ranges::none_of(profile.columns, [&](const ColumnProfile& column) {
    return column.better_mode(ended).has_value();
  });
}

/// Starts over, with the modes that the cells have shown to be better.
void restart(TableProfile& profile, const Table& train, const DataSpec& spec, bool ended) {
  // Until the targets are read rightly, the other columns see rows that will be left out.
  const bool targets_settled =
      std::ranges::none_of(profile.columns, [&](const ColumnProfile& column) {
        return column.role().target && column.better_mode(ended);
      });
  std::size_t of_words = 1;
  for (ColumnProfile& column : profile.columns) {
    const auto better =
        targets_settled || column.role().target ? column.better_mode(ended) : std::nullopt;
    column = ColumnProfile(column.column(), column.name(), column.role(),
                           better.value_or(column.mode()));
    if (column.as_words()) ++of_words;
  }
  for (ColumnProfile& column : profile.columns) {
    if (column.role().target) {
      column.set_limits(kColumnWordsBytes,
                        spec.task == Task::classification ? kMostClasses : kMostAutoClasses);
    } else {
      const bool suspect =
          train.is_unnamed(column.column()) || is_named_as_identifier(column.name());
      column.set_limits(std::min(kWordsBytes / of_words, kColumnWordsBytes),
                        suspect ? kIdentifierSample : 0);
    }
  }
  profile.parsed.clear();
  profile.split_keys.clear();
  profile.rows_without_target = 0;
}

/// False if it stops early, since some column needs another mode.
bool read_rows(TableProfile& profile, const Table& train, const ColumnRoles& roles,
               const DataRequest& request) {
  ProfilePass pass(profile, train, roles, request);
  const bool ended = pass.run(kTrialRows, 1);
  if (ended || !is_settled(profile, false)) return ended;
  if (!pass.run(kMostRows + 1, pipeline_workers(request.context.threads))) {
    refuse_data(train.files().back().path.string(),
                fmt::format("there are more than {} rows", format_count(kMostRows)),
                "train on a part of them");
  }
  return true;
}

}  // namespace

Dialect dialect_of(const TableProfile& profile, const DataSpec& spec) {
  Dialect dialect{.encoding = spec.encoding.value_or("")};
  bool has_points = false;
  for (const ColumnProfile& column : profile.columns) {
    const NumberReader* numbers = column.numbers();
    if (numbers != nullptr && numbers->mark_shown() != '\0' && !dialect.decimal)
      dialect.decimal = numbers->mark_shown();
    has_points = has_points || (numbers != nullptr && numbers->has_decimal_point());
    const CellReader* reader =
        numbers != nullptr ? numbers : static_cast<const CellReader*>(column.dates());
    if (reader != nullptr && reader->unit() != column.mode().unit)
      dialect.signs[column.name()] = reader->unit();
    if (numbers != nullptr && numbers->has_typed_percentages() && numbers->unit().empty())
      dialect.signs[column.name()] = kFractionSign;
    if (column.as_words() && column.words()->tells_variants_apart() && column.role().input)
      dialect.exact_columns.push_back(column.name());
    if (column.kind() == ColumnKind::date && !dialect.date_order) {
      dialect.date_order = column.dates()->order_shown();
    }
  }
  if (has_points && !dialect.decimal) dialect.decimal = '.';
  if (spec.decimal) dialect.decimal = spec.decimal;
  if (spec.date_order) dialect.date_order = spec.date_order;
  return dialect;
}

TableProfile profile_table(const Table& train, const ColumnRoles& roles,
                           std::span<const std::size_t> inputs, const DataRequest& request,
                           const std::filesystem::path& scratch_folder) {
  TableProfile profile{.parsed = ParsedColumns(scratch_folder)};
  for (const auto columns : {std::span(roles.targets), inputs}) {
    for (const std::size_t column : columns) {
      const ColumnRole& role = roles.of[column];
      train.require(column, role.target);
      profile.columns.emplace_back(column, train.names()[column], role);
    }
  }
  if (roles.split_key) train.require(*roles.split_key, false);
  bool ended = false;
  do {
    restart(profile, train, request.spec, ended);
    ended = read_rows(profile, train, roles, request);
  } while (!is_settled(profile, ended));

  if (profile.parsed.rows() == 0) {
    const bool any = profile.rows_without_target > 0;
    refuse_data(train.files().front().path.string(),
                any ? fmt::format("no row has a value for {}", excerpts(request.spec.target))
                    : "the table has a header and no rows",
                any ? "check `data.target` and `data.missing`"
                    : "add rows; if the first line is one, set `data.header: false`");
  }
  for (ColumnProfile& column : profile.columns) {
    column.finish(request);
    column.report_codes(profile.notices);
  }
  return profile;
}

}  // namespace gpurun
