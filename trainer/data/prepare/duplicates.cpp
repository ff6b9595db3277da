#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <iterator>
#include <numeric>
#include <set>

#include "common/text/utf8.h"
#include "trainer/data/prepare/prepare.h"
#include "trainer/data/prepare/training_table.h"
#include "trainer/data/sources/for_each_file.h"

namespace gpurun {
namespace {

constexpr std::int64_t kComparedRows = 128;
/// Wider rows are not alike by chance.
constexpr std::int64_t kMostValues = 256;

/// The chance that two rows are alike, if their values are independent.
double chance_of_a_twin(const std::vector<std::string>& rows, std::size_t value_bytes) {
  const auto count = static_cast<double>(rows.size());
  double chance = 1;
  for (std::size_t at = 0; at < rows.front().size(); at += value_bytes) {
    double alike = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        if (rows[i].compare(at, value_bytes, rows[j], at, value_bytes) == 0) ++alike;
      }
    }
    chance *= alike / (count * (count - 1) / 2);
  }
  return chance;
}

/// For a text, an image's path, or inputs that are inherited. Missing cells alone give a 0.
std::vector<std::uint64_t> hash_cells(const TrainingTable& train) {
  std::vector<std::size_t> columns =
      train.roles.texts.empty() ? train.roles.inputs() : train.roles.texts;
  std::erase_if(columns, [&](std::size_t column) {
    return is_named_as_identifier(train.table.names()[column]);
  });
  for (const ColumnProfile& column : train.profile.columns) {
    if (column.kind() != ColumnKind::free_text) std::erase(columns, column.column());
  }
  for (const std::size_t column : columns) train.table.require(column, false);
  std::vector<std::uint64_t> hashes;
  for (TableRows row(train.table);
       !columns.empty() && std::ssize(hashes) < train.profile.parsed.rows() && row.next();) {
    if (train.targets.is_missing(row)) continue;
    std::uint64_t& hash = hashes.emplace_back();
    for (const std::size_t column : columns) {
      if (!train.roles.of[column].missing.has(row[column]) ||
          train.request.rules != PreprocessingRules::current) {
        hash = XXH3_64bits_withSeed(row[column].data(), row[column].size(), hash);
      }
    }
  }
  return hashes;
}

/// About how many values a column can take, judging by some.
double possible_in(std::span<const double> codes) {
  std::set<double> values;
  bool measured = false;
  for (const double code : codes) {
    if (!std::isnan(code)) values.insert(code);
    measured = measured || code > std::floor(code);
  }
  return std::max(static_cast<double>(values.size()), 1.0) *
         (measured && values.size() > 1 ? 1000 : 1);
}

/// Of these columns of the profile; or none, if rows are alike in them by chance.
std::vector<std::uint64_t> hash_codes(const TrainingTable& train,
                                      std::span<const std::size_t> used) {
  std::vector<std::uint64_t> hashes(train.profile.parsed.rows());
  constexpr std::size_t kJudgedRows = 1000;
  std::vector<std::vector<double>> first_codes(used.size());
  const auto keep_first = [&](int /*worker*/, const ColumnBlock& block) {
    if (block.first_row > 0 && train.request.rules != PreprocessingRules::current) return;
    for (std::size_t i = 0; i < used.size(); ++i) {
      std::copy_n(block.column(used[i]).begin(),
                  std::min(block.rows, kJudgedRows - first_codes[i].size()),
                  std::back_inserter(first_codes[i]));
    }
  };
  const auto hash_block = [&](int /*worker*/, const ColumnBlock& block) {
    for (const std::size_t i : used) {
      for (std::uint64_t* hash = &hashes[block.first_row]; const double code : block.column(i)) {
        const std::uint64_t mixed =
            (*hash ^ std::bit_cast<std::uint64_t>(code)) * 0x9e3779b97f4a7c15U;
        *hash++ = mixed ^ mixed >> 32U;
      }
    }
  };
  const std::array stages = {BlockStage{true, keep_first}, BlockStage{false, hash_block}};
  train.profile.parsed.run_stages(stages, train.request.context, "looking for copies");
  double possible = 1;
  for (const std::vector<double>& codes : first_codes) possible *= possible_in(codes);
  // Where few inputs are possible, new data will repeat them too.
  if (possible < 10 * static_cast<double>(hashes.size())) hashes.clear();
  return hashes;
}

}  // namespace

std::vector<std::uint64_t> hash_rows(ArrayReader& inputs) {
  const ArrayHeader& header = inputs.header();
  std::vector<std::uint64_t> hashes;
  hashes.reserve(header.rows());
  std::vector<std::string> sample;
  const std::int64_t stride = header.rows() / kComparedRows + 1;
  for (std::int64_t row = 0; row < header.rows(); ++row) {
    const std::span<const char> bytes = inputs.next_bytes();
    hashes.push_back(XXH3_64bits(bytes.data(), bytes.size()));
    if (row % stride == 0 && header.row_values() <= kMostValues)
      sample.emplace_back(bytes.data(), bytes.size());
  }
  // New data will have such rows again, so the model is rightly scored on them.
  const bool by_chance =
      sample.size() > 1 &&
      chance_of_a_twin(sample, header.type.size) * static_cast<double>(header.rows()) > 0.1;
  if (by_chance) hashes.clear();
  return hashes;
}

std::vector<std::uint64_t> hash_inputs(const TrainingTable& train) {
  const TableProfile& profile = train.profile;
  std::vector<std::size_t> used;
  for (std::size_t i = train.roles.targets.size(); i < profile.columns.size(); ++i) {
    const ColumnKind kind = profile.columns[i].kind();
    if (kind == ColumnKind::number || kind == ColumnKind::category || kind == ColumnKind::date)
      used.push_back(i);
  }
  if (used.empty()) return hash_cells(train);
  std::vector<std::uint64_t> of_codes = hash_codes(train, used);
  if (train.request.rules != PreprocessingRules::current || !learns_from_text(train))
    return of_codes;
  // A model recognises a text that it has seen, whatever stands beside it.
  std::vector<std::uint64_t> hashes = hash_cells(train);
  if (hashes.empty()) return of_codes;
  for (std::size_t row = 0; row < hashes.size(); ++row) {
    if (hashes[row] == 0) hashes[row] = of_codes.empty() ? row : of_codes[row];
  }
  return hashes;
}

std::vector<std::uint64_t> hash_files(std::span<const std::string> paths, SourceKind kind,
                                      const DataRequest& request) {
  // A file that cannot be read keeps its number, and is refused with the others when they are read.
  std::vector<std::uint64_t> hashes(paths.size());
  std::iota(hashes.begin(), hashes.end(), 0);
  const auto hash_of = [](std::string_view bytes) {
    return XXH3_64bits(bytes.data(), bytes.size());
  };
  const auto hash = [&](std::size_t i) {
    hashes[i] = kind == SourceKind::text_folders
                    ? hash_of(folded(read_text_file(paths[i], request.spec.encoding.value_or(""))))
                    : hash_of(FileContent(paths[i]).bytes());
  };
  const PreparationContext& context = request.context;
  for_each_file(paths.size(), context.threads, hash, [&](std::int64_t done) {
    if (context.progressed) context.progressed({"looking for copies", done, std::ssize(paths)});
  });
  return hashes;
}

}  // namespace gpurun
