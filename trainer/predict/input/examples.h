#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/core/notice.h"
#include "common/spec/data_spec.h"
#include "trainer/predict/stored_model.h"

namespace gpurun {

/// Consecutive examples, as records.
struct Chunk {
  std::int64_t rows = 0;
  std::string inputs;
  std::string targets;             ///< If the request is `labelled`.
  std::vector<std::string> cells;  ///< Row after row, one for each of `ExampleReader::columns`.
};

/// What a model is to be given.
struct ExampleRequest {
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

/// One pass over the input of a stored model, in bounded memory.
class ExampleReader {
 public:
  ExampleReader() = default;
  ExampleReader(const ExampleReader&) = delete;
  ExampleReader& operator=(const ExampleReader&) = delete;
  virtual ~ExampleReader() = default;

  /// Adds rows to `chunk` until it has `most`, or the next would have to be waited for. False once
  /// the input has ended. After an error, the rows in `chunk` are still sound.
  virtual bool read(Chunk& chunk, std::int64_t most) = 0;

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
  friend std::unique_ptr<ExampleReader> open_examples(const StoredModel& model,
                                                      const ExampleRequest& request);

  std::vector<std::string> columns_;
  std::vector<std::string> files_;
  std::int64_t known_rows_ = 0;
  std::vector<Notice> notices_;
  std::vector<Notice> warnings_;
};

/// Finds out what the input is, and refuses what the model cannot take. The arguments must outlive
/// the result.
[[nodiscard]] std::unique_ptr<ExampleReader> open_examples(const StoredModel& model,
                                                           const ExampleRequest& request);

}  // namespace gpurun
