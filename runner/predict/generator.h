#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runner/predict/predictor.h"
#include "trainer/predict/sampler.h"

namespace gpurun {

/// Writes a language model's answers, token by token. Its arguments must outlive it.
class Generator {
 public:
  /// It is given the text as that grows, and says whether anybody still reads it.
  using Reader = std::function<bool(std::string_view)>;
  struct Answer {
    std::string text;
    std::int64_t tokens = 0;
    double seconds = 0;  ///< From its first token to its last.
    bool ended = false;  ///< By the model's own choice.
  };

  Generator(const StoredModel& model, Predictor& predictor, const Sampling& sampling,
            std::int64_t most_tokens, Console& console);

  Answer answer(std::vector<std::int32_t> ids, const Reader& read);

 private:
  [[nodiscard]] std::vector<float> scores_after(std::vector<std::int32_t>& ids);

  const StoredModel& model_;
  Predictor& predictor_;
  Sampler sampler_;
  std::int64_t most_tokens_;
  Console& console_;
};

}  // namespace gpurun
