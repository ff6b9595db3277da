#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>

#include "common/core/files.h"
#include "runner/predict/predictor.h"
#include "trainer/predict/input/input_reader.h"

namespace gpurun {

/// One pass of a stored model over its input.
class PredictionSession {
 public:
  /// Gets some rows and their outputs. Returns whether it wants more.
  using Consumer = std::function<bool(const Chunk&, std::span<const float> outputs)>;

  /// Opens the model that `model` means, and the input.
  PredictionSession(const std::filesystem::path& model, InputRequest request,
                    Predictor::Options options, Console& console);

  [[nodiscard]] const std::filesystem::path& weights_file() const { return path_; }
  [[nodiscard]] const StoredModel& model() const { return model_; }
  [[nodiscard]] const InputReader& input() const { return *input_; }

  /// Returns the number of rows. Those before a row that is refused are still consumed.
  std::int64_t run(const Consumer& consume, bool show_progress);

 private:
  void tell_notices();

  Console& console_;
  bool quiet_;
  std::filesystem::path path_;
  MappedFile file_;
  StoredModel model_;
  Predictor predictor_;
  InputRequest request_;
  std::unique_ptr<InputReader> input_;
};

}  // namespace gpurun
