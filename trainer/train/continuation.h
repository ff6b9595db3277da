#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "trainer/backend/backend.h"
#include "trainer/graph/compiler.h"

namespace gpurun {

/// Gives a language model's scores for the token after a text. The device keeps the keys and values
/// of the last text, so one that goes on from that costs only its new tokens.
class Continuation {
 public:
  /// The back end must outlive it, and have an arena with the weights and room for the passes.
  Continuation(const GenerationPasses& passes, const RecordFormat& format, Backend& backend);

  /// `ids` are from 1 to as many as the model's input has room for.
  void score_next(std::span<const std::int32_t> ids, std::span<std::byte> scores);

 private:
  void feed(Executable& program, std::span<const std::int32_t> ids);

  Backend& backend_;
  RecordFormat format_;
  std::unique_ptr<Executable> read_, next_;
  std::int64_t scores_offset_ = 0;
  std::vector<std::int32_t> cached_;
  std::vector<std::int32_t> record_;
};

}  // namespace gpurun
