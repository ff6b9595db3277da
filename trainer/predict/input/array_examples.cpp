#include <fmt/core.h>

#include <optional>

#include "common/core/units.h"
#include "trainer/data/arrays/array_inputs.h"
#include "trainer/data/arrays/array_targets.h"
#include "trainer/data/arrays/doubtful_targets.h"
#include "trainer/data/refuse.h"
#include "trainer/data/store/cache.h"
#include "trainer/predict/input/kept_columns.h"
#include "trainer/predict/input/kinds.h"
#include "trainer/predict/input/labels.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// Whether the array is one example, saved without an axis for the rows.
bool is_one_example(const ArrayHeader& header, const Preprocessing& preprocessing) {
  std::vector<std::int64_t> axes = saved_axes(preprocessing);
  const auto channels = preprocessing.channels_first ? axes.begin() : axes.end() - 1;
  if (axes.size() > header.shape.size() && *channels == 1) axes.erase(channels);
  return header.shape == axes && header.rows() > 1 && takes_type(preprocessing, header.type);
}

class ArrayExamples final : public ExampleReader {
 public:
  ArrayExamples(const StoredModel& model, const ExampleRequest& request)
      : model_(model),
        labels_(model.card(), {}),
        record_(static_cast<std::size_t>(model.format().input_bytes()), '\0') {
    files_.assign(request.inputs.begin(), request.inputs.end());
    open_inputs();
    static_cast<void>(columns_to_keep(request.keep, {}, inputs_->name()));
    known_rows_ = rows_left_;
    if (request.labelled) open_targets(request.targets);
  }

  bool read(Chunk& chunk, std::int64_t most) override {
    for (; chunk.rows < most && rows_left_ > 0; ++chunk.rows) {
      encode_next_input(*inputs_, model_.preprocessing(), bytes_in(record_));
      if (targets_) chunk.targets += next_target(*targets_);
      chunk.inputs += record_;
      --rows_left_;
    }
    if (rows_left_ == 0 && ++file_ < files_.size()) open_inputs();
    if (rows_left_ == 0) labels_.report(notices_);
    return rows_left_ > 0;
  }

 private:
  void open_inputs() {
    inputs_ = std::make_unique<ArrayReader>(files_[file_], temporary_folder());
    const ArrayHeader& header = inputs_->header();
    const bool one = is_one_example(header, model_.preprocessing());
    if (!one) check_array_inputs(*inputs_, model_.preprocessing());
    rows_left_ = one ? 1 : header.rows();
  }

  void open_targets(const fs::path& file) {
    if (file.empty() || files_.size() > 1) {
      refuse_key(inputs_->name(), "an array holds no targets",
                 "name one array of inputs, and the array of its targets with --targets FILE");
    }
    const ArrayHeader& header = targets_.emplace(file, temporary_folder()).header();
    require_row_for_each(*targets_, rows_left_, inputs_->name());
    const TargetInfo& target = model_.target();
    if (target.task == Task::regression && header.row_values() != target.outputs()) {
      refuse_data(targets_->name(),
                  fmt::format("the shape is {}, and the model predicts {} for a row",
                              header.shape_text(), counted(target.outputs(), "value")),
                  "save the targets as those that it was trained on");
    }
    // A pipe can be read only once.
    std::error_code ignored;
    if (target.task == Task::regression && model_.preprocessing().rules != Rules::first &&
        !is_standard_input(file) && fs::is_regular_file(file, ignored)) {
      ArrayReader whole(file, temporary_folder());
      refuse_missing_codes(whole, &target);
    }
  }

  std::string next_target(ArrayReader& targets) {
    std::string target;
    if (model_.target().task == Task::classification) {
      labels_.append(
          next_class(targets), [&] { return targets.where(); }, target);
      return target;
    }
    std::size_t column = 0;
    for (const double number : targets.next_numbers()) labels_.append(column++, number, target);
    return target;
  }

  const StoredModel& model_;
  Labels labels_;
  std::size_t file_ = 0;
  std::unique_ptr<ArrayReader> inputs_;
  std::optional<ArrayReader> targets_;
  std::int64_t rows_left_ = 0;
  std::string record_;
};

}  // namespace

std::unique_ptr<ExampleReader> array_examples(const StoredModel& model,
                                              const ExampleRequest& request) {
  return std::make_unique<ArrayExamples>(model, request);
}

}  // namespace gpurun
