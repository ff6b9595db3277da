#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/encoders/targets.h"
#include "trainer/data/profile/table_profile.h"
#include "trainer/data/store/store_file.h"

namespace gpurun {

/// A job's tables, and what is known of them once the validation rows are chosen: all that is the
/// same whether the inputs are columns, a text or images.
struct TrainingTable {
  /// `beside_images` is all but the column of those.
  enum class Profiled { targets, targets_and_inputs, beside_images };
  /// Finds the copies among inputs that lie outside the table, as images do.
  using HashInputs = std::function<std::vector<std::uint64_t>(const TrainingTable&)>;

  /// Sets the `target` of `dataset` and the `columns` that are no inputs, and adds notices. Large
  /// data spills into `scratch_folder`.
  TrainingTable(const DataRequest& job, const Sources& sources, Profiled profiled,
                const std::filesystem::path& scratch_folder, Dataset& dataset,
                const HashInputs& hash_others = {});
  TrainingTable(const TrainingTable&) = delete;
  TrainingTable& operator=(const TrainingTable&) = delete;

  /// For a split that has files of its own.
  [[nodiscard]] const Table& table_of(Split source) const;
  /// Calls `visit` for each row in that split's files that has a target, with the split it goes to.
  void for_each_row(Split source, const std::function<void(const TableRows&, Split)>& visit) const;
  /// The targets of all rows of a block of the profile's, end to end. It lacks labels.
  void encode_targets(const ColumnBlock& block, std::span<std::byte> records) const;
  /// Leaves out the job's inputs other than `used`.
  void leave_out_others(const std::vector<std::size_t>& used, std::string_view reason,
                        Dataset& dataset) const;

  const DataRequest& request;
  Table table;
  ColumnRoles roles;
  std::string image_column;  ///< As in `Sources`.
  std::map<Split, Table> scored;
  TableProfile profile;
  std::vector<std::int32_t>
      row_classes;  ///< Of each profiled row; empty unless it is a classification.
  TargetEncoder targets;
  Holdout holdout;
  RowCounts counts{};

 private:
  /// Learns a regression's scaling from the rows that are not held out.
  void fit_targets();
};

/// Settles the task and the classes, and sets the class of each row.
[[nodiscard]] TargetEncoder learn_table_targets(const TableProfile& profile,
                                                const DataRequest& request,
                                                std::vector<std::int32_t>& row_classes,
                                                std::vector<Notice>& notices);
/// The same for `task: multilabel`. It reads the table, since a profile holds no lists.
[[nodiscard]] TargetEncoder learn_table_labels(const Table& table, const ColumnRoles& roles,
                                               const DataRequest& request);
/// Refuses a column whose numbers are too large to be standardised.
[[noreturn]] void refuse_huge_numbers(const ColumnProfile& column, const std::string& where);

/// Whether a model that cannot take both learns from this column, and not from a text.
[[nodiscard]] bool outweighs_a_text(const ColumnProfile& column);
/// Whether a column of free text will be an input. It can be asked before the rows are divided.
[[nodiscard]] bool learns_from_text(const TrainingTable& train);

/// The inputs that a profile yields.
struct FittedFeatures {
  std::vector<Feature> features;
  std::vector<std::size_t> profiled;   ///< For each feature, its index in `TableProfile::columns`.
  std::vector<std::size_t> free_text;  ///< The table's columns that hold it.
  std::vector<std::string> left_out;   ///< Name and reason of each that cannot be a feature.
};

/// Judges each profiled input, and learns its statistics from the rows that are not held out. Free
/// text is left out, unless it goes `in_bags`. Fills in the `columns` of `dataset` that it judged,
/// and adds notices.
[[nodiscard]] FittedFeatures fit_features(const TrainingTable& train, bool in_bags,
                                          Dataset& dataset);
/// One for each of these columns of the table, which it reads.
[[nodiscard]] std::vector<BagEncoder> fit_bags(const TrainingTable& train,
                                               std::span<const std::size_t> columns);

/// What a table gives its model.
struct TableInputs {
  Preprocessing preprocessing;
  /// For each feature, its index in `TableProfile::columns`; empty if the profile does not hold
  /// them all.
  std::vector<std::size_t> profiled;
};

/// Settles the inputs of a table without images. Fills in their `columns` of `dataset` and its
/// resolved `text`, and adds notices.
[[nodiscard]] TableInputs choose_inputs(const TrainingTable& train, Dataset& dataset);
/// The same for the profiled columns beside a pretrained model's text, or beside images.
[[nodiscard]] std::vector<Feature> choose_further_inputs(const TrainingTable& train,
                                                         Dataset& dataset);
/// The same for the starting weights' inputs.
[[nodiscard]] Preprocessing inherit_columns(const TrainingTable& train, Dataset& dataset);
/// Adds what the table shows. Inherited inputs are not profiled, so what is known of them stands.
void learn_dialect(const TrainingTable& train, Dialect& usual);

}  // namespace gpurun
