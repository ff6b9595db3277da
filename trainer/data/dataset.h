#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <map>
#include "common/core/files.h"
#include "common/core/notice.h"
#include "common/core/records.h"
#include "common/core/shape.h"
#include "common/spec/experiment.h"

namespace gpurun {

/// The rules by which data becomes records. A stored run or model keeps those that it began with.
enum class PreprocessingRules {
  /// Of preprocessing versions 1 and 2. Numbers are scaled by mean and deviation, time zones are
  /// ignored, few alphabets lose their case, and copies of a row may lie on both sides of a split.
  first,
  /// A model takes a table's numbers and categories, or its text, or its images, but no mixture.
  unmixed,
  current,
};

/// What is predicted.
struct TargetInfo {
  Task task = Task::classification;
  std::vector<std::string> names;    ///< The target columns; one per output in a regression.
  std::vector<std::string> classes;  ///< Or the labels; in the order of the outputs.
  /// Regression: the store holds (value - mean) / scale, per output.
  std::vector<double> mean;
  std::vector<double> scale;
  /// Between the labels in a cell; empty unless one column lists them.
  std::string separator;
  std::size_t positive = 1;  ///< Of two classes, the one whose average precision is the model's.

  /// 0 for a language model, whose outputs are its input's vocabulary.
  [[nodiscard]] std::int64_t outputs() const {
    return static_cast<std::int64_t>(task == Task::regression ? mean.size() : classes.size());
  }
  /// Those of a record: a class, or a float for each output, which for a label is 1 or 0.
  [[nodiscard]] std::int64_t stored_values() const {
    return task == Task::regression || task == Task::multilabel ? outputs() : 1;
  }
};

/// How one column of a table is used, for `gpurun plan`.
struct ColumnUse {
  std::string name;
  std::string use;  ///< "number, 207 missing", "category, 5 values", "left out: ..."
};

/// A prepared store, mapped into memory. Copies share the mapping.
struct Dataset {
  std::filesystem::path store;  ///< What `open_dataset` takes.
  Shape input;
  TargetInfo target;
  /// Rows keep the order of their files. A split that the job does not have has no rows.
  Records train;
  Records validation;
  Records test;
  /// Under `validation.folds`, a byte for each row that `predict` finds in the training files: its
  /// fold, from 1, or 0 if it is in no split, as totals and rows without a target are.
  std::string row_folds;
  /// JSON text: all that is needed to turn a raw row into a record, for the weights file.
  std::string preprocessing;
  std::string fingerprint;  ///< A hash of the prepared content, whatever the files are called.
  DataSpec resolved;        ///< The request's section with what was detected filled in.
  std::vector<ColumnUse> columns;
  std::vector<Notice> notices;   ///< Decisions taken on the user's behalf.
  std::vector<Notice> warnings;  ///< Signs that the data will not train well.
  MappedFile mapping;
  std::shared_ptr<const void> lease;  ///< While a copy lives, the cache does not remove the store.
};

/// What the model's first layer takes, which settles how an array's axes are read.
enum class FirstLayer { unknown, embedding, conv1d, other };

/// How far a long part of the preparation has come.
struct PreparationProgress {
  std::string_view activity;  ///< "decoding images"
  std::int64_t done = 0;
  std::int64_t total = 0;
};

/// Takes part in a preparation from outside. Nothing in it changes the result.
struct PreparationContext {
  int threads = 1;  ///< The most that may be used.
  /// May be empty. It is called often, and only on the caller's thread.
  std::function<void(const PreparationProgress&)> progressed;
  /// May be empty. It is given what the user should hear at once, such as the reason for a wait.
  std::function<void(const Notice&)> announce;
  /// The run's folder, if the job names one. It need not exist yet. Its disk holds the prepared
  /// data where no cache can.
  std::filesystem::path output;
  bool only_plans = false;  ///< Nothing will be trained, so a language model needs only its config.
};

/// How a published model's images are cut to its input: resized as Pillow does it, and then cropped
/// to their middle.
struct ImageFraming {
  enum class Filter { bilinear, bicubic };

  /// What the shorter side becomes, while the longer keeps its proportion, rounded down. If it is
  /// 0, the image is stretched to `height` x `width`.
  std::int64_t shorter_side = 0;
  std::int64_t height = 0, width = 0;
  Filter filter = Filter::bilinear;
  /// Where the crop's margin is odd, torchvision rounds half of it to even, and transformers down.
  bool rounds_to_even = false;

  bool operator==(const ImageFraming&) const = default;
};

/// What a pretrained model takes: texts or images.
struct PretrainedInput {
  std::string name;  ///< The model's, for messages. It has no part in the prepared data.
  /// Packed tokens, as many and from as large a vocabulary as the model has room for; or an image.
  Shape shape;
  std::string tokenizer;  ///< For texts, that of a `tokenizer.json`.
  ImageFraming framing;
  bool fixed_size = false;    ///< `data.image.size` cannot be another.
  bool causal = false;        ///< It is a language model, and the rest is for those.
  std::string chat_template;  ///< Empty if it has none.
  /// By the names that a template knows them under, such as "eos_token", which ends a text.
  std::map<std::string, std::string> special_tokens;
};

/// What a target with a few whole values is taken for, unless `data.task` says.
enum class FewValues : std::uint8_t { classes, numbers, by_evidence };

struct DataRequest {
  DataSpec spec;
  KeyLocations places;
  std::uint64_t seed = 0;
  FirstLayer first_layer = FirstLayer::unknown;
  /// The model is gpurun's choice, an ensemble or a pretrained one; see `mixes_inputs`.
  bool takes_all_columns = false;
  FewValues few_values = FewValues::classes;
  /// An earlier `Dataset::preprocessing`, whose treatment of the inputs is used and not fitted
  /// anew; or empty. Classes and target scaling always come from the data at hand.
  std::string inherited_preprocessing;
  std::optional<PretrainedInput> pretrained;  ///< It does not go with that.
  PreprocessingRules rules = PreprocessingRules::current;
  PreparationContext context;

  /// Whether the model takes all columns, and the rules let it.
  [[nodiscard]] bool mixes_by_default() const {
    return takes_all_columns && rules == PreprocessingRules::current;
  }
};

/// Reads the sources into a store in the cache, or finds the store that an earlier job made.
[[nodiscard]] Dataset prepare_dataset(const DataRequest& request);

/// How much of a store is compared with its checksums. All of it is, once on each host, before
/// workers start: a file's time says nothing of what a disk has done to it.
enum class Verify : std::uint8_t { header, content };

/// Nothing if the store is absent or damaged.
[[nodiscard]] std::optional<Dataset> open_if_whole(const std::filesystem::path& store);

/// Maps a store that `prepare_dataset` made. `resolved` is left empty.
[[nodiscard]] Dataset open_dataset(const std::filesystem::path& store,
                                   Verify verify = Verify::content);

}  // namespace gpurun
