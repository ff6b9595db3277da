#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/core/files.h"
#include "runner/predict/predictor.h"
#include "trainer/predict/input/input_reader.h"

namespace gpurun {

/// One pass of a stored model over its input. The members of an average each have encoders of their
/// own, and so a reader of their own. These go in step, and the first speaks for all.
class PredictionSession {
 public:
  /// Gets some rows and their outputs. Returns whether it wants more.
  using Consumer = std::function<bool(const Chunk&, std::span<const float> outputs)>;

  /// Opens the model that `model` means, and the input.
  PredictionSession(const std::filesystem::path& model, InputRequest request,
                    Predictor::Options options, Console& console);

  [[nodiscard]] const std::filesystem::path& weights_file() const { return path_; }
  [[nodiscard]] const StoredModel& model() const { return models_.front(); }
  [[nodiscard]] const InputReader& input() const { return *inputs_.front(); }

  /// Returns the number of rows. Those before a row that is refused are still consumed.
  std::int64_t run(const Consumer& consume, bool show_progress);

 private:
  void tell_notices();
  [[nodiscard]] std::vector<float> outputs_for(const Chunk& chunk);

  Console& console_;
  bool quiet_;
  std::filesystem::path path_;
  MappedFile file_;
  std::vector<StoredModel> models_;
  Predictor predictor_;
  InputRequest request_;
  std::vector<std::unique_ptr<InputReader>> inputs_;
};

}  // namespace gpurun
