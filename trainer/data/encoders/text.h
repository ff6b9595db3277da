#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/json.h"
#include "trainer/data/dataset.h"
#include "trainer/data/dictionary.h"
#include "trainer/onnx/writer.h"

namespace gpurun {

inline constexpr std::int32_t kPaddingToken = 0;
inline constexpr std::int32_t kUnknownToken = 1;
inline constexpr std::int32_t kFirstToken = 2;

/// A text becomes `length` token ids: it is cut or padded at its end.
struct TextEncoder {
  std::string column;
  TextSpec::Unit unit = TextSpec::Unit::word;
  std::vector<std::string> missing;  ///< What the job declared as missing.
  std::int64_t length = 0;
  std::int64_t vocabulary = 0;
  Dictionary tokens;  ///< From id `kFirstToken` on.
  PreprocessingRules rules = PreprocessingRules::current;

  /// "text, 40 words of a vocabulary of 5,000"
  [[nodiscard]] std::string describe() const;
  void encode(std::string_view text, std::span<std::byte> record) const;

  void write(Json& json) const;
  /// The length and the vocabulary are those of `input`.
  [[nodiscard]] static TextEncoder read(const Json& json, const Shape& input,
                                        PreprocessingRules rules);

  /// Adds an input of [N, any length] strings, since ONNX has no operator that cuts a text up.
  /// Returns [N, length] of ids.
  [[nodiscard]] std::string export_to(onnx::Writer& graph) const;
};

/// Learns a vocabulary and a length from the training texts, in bounded memory.
class TextFitter {
 public:
  TextFitter(TextSpec spec, PreprocessingRules rules);
  void add(std::string_view text);
  [[nodiscard]] bool saw_no_token() const { return longer_than(0) == 0; }
  /// What has been learned. Sets the resolved `text` of `dataset`, and says if texts are cut.
  [[nodiscard]] TextEncoder finish(Dataset& dataset) const;

 private:
  void forget_rare_tokens();
  /// How many of the texts have more than `length` tokens.
  [[nodiscard]] std::int64_t longer_than(std::int64_t length) const;

  static constexpr std::int64_t kShared = 0;

  TextSpec spec_;
  TextSpec::Unit unit_;
  PreprocessingRules rules_;
  Dictionary tokens_;
  std::vector<std::int64_t> counts_;  ///< Per token.
  /// Per token: the one text that has it, counted from 1; or `kShared`.
  std::vector<std::int64_t> only_texts_;
  std::vector<std::int64_t> texts_by_length_;  ///< A histogram.
  std::int64_t texts_ = 0;
};

}  // namespace gpurun
