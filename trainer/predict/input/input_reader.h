#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/core/notice.h"
#include "common/spec/data_spec.h"
#include "trainer/data/encoders/targets.h"
#include "trainer/data/sources/segmented_input.h"
#include "trainer/predict/stored_model.h"

namespace gpurun {

/// Consecutive examples, as records.
struct Chunk {
  std::int64_t rows = 0;
  std::string inputs;
  std::string targets;             ///< If the request is `labelled`.
  std::vector<std::string> cells;  ///< Row after row, one for each of `InputReader::columns`.
};

/// What a model is to be given.
struct InputRequest {
  /// How a text model reads a file.
  enum class Form { automatic, table, lines, whole };

  std::vector<std::filesystem::path> inputs;  ///< Files and folders; "-" is standard input.
  std::vector<std::string> texts;             ///< In place of `inputs`.
  Form form = Form::automatic;
  DataSpec dialect;  ///< Overrides of what is detected in a table.
  /// Targets are read too, and rows without one are left out.
  bool labelled = false;
  std::filesystem::path targets;  ///< Of an array.
  std::vector<std::string> keep;  ///< The columns whose cells go along; `*` matches.
  int threads = 1;

  /// Of input without a byte-order mark.
  [[nodiscard]] std::string encoding_for(const StoredModel& model) const {
    return dialect.encoding.value_or(model.preprocessing().dialect.encoding);
  }
};

/// One pass over the input of a stored model, in bounded memory. Each kind takes rows from one of
/// the sources that training reads, and gives their fields to the model's encoders.
class InputReader {
 public:
  InputReader(const InputReader&) = delete;
  InputReader& operator=(const InputReader&) = delete;
  virtual ~InputReader() = default;

  /// Fills an empty `chunk` until it has `most` rows, or the next would have to be waited for.
  /// False once the input has ended. After an error, the rows in `chunk` are still sound.
  bool read(Chunk& chunk, std::int64_t most);

  /// The names of the cells that go along.
  [[nodiscard]] const std::vector<std::string>& columns() const { return columns_; }
  /// Whether this file is one of the inputs, under any name.
  [[nodiscard]] bool reads(const std::filesystem::path& file) const;
  /// The number of rows, where it is known ahead; else 0.
  [[nodiscard]] std::int64_t known_rows() const { return known_rows_; }
  /// The decisions taken, and the doubts met, since the last call.
  [[nodiscard]] std::vector<Notice> take_notices() { return std::exchange(notices_, {}); }
  [[nodiscard]] std::vector<Notice> take_warnings() { return std::exchange(warnings_, {}); }

 protected:
  friend std::unique_ptr<InputReader> open_input(const StoredModel& model,
                                                 const InputRequest& request);

  InputReader(const StoredModel& model, const InputRequest& request, std::vector<std::string> files,
              std::optional<SegmentedInput> first = {});

  virtual bool read_rows(Chunk& chunk, std::int64_t most) = 0;
  /// Adds `record_` and `target_`.
  void add_record(Chunk& chunk) const;
  /// Moves `input_` to the next file; false if there is none.
  bool next_file();

  const StoredModel& model_;
  const InputRequest& request_;
  std::vector<std::string> files_;
  std::size_t file_ = 0;
  std::optional<SegmentedInput> input_;  ///< That file, if it is read as a stream of text.
  TargetEncoder targets_;
  std::vector<std::byte> record_;
  std::vector<std::byte> target_;  ///< Empty unless the request is `labelled`.
  /// If there are any, one for each row of the chunk. They are decoded into it at its end.
  std::vector<std::string> images_;
  std::vector<std::string> columns_;
  std::int64_t known_rows_ = 0;
  std::vector<Notice> notices_;
  std::vector<Notice> warnings_;
};

/// Finds out what the input is, and refuses what the model cannot take. The arguments must outlive
/// the result.
[[nodiscard]] std::unique_ptr<InputReader> open_input(const StoredModel& model,
                                                      const InputRequest& request);

}  // namespace gpurun
