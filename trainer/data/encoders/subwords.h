#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/json.h"
#include "trainer/data/dataset.h"
#include "trainer/onnx/writer.h"

namespace gpurun {

class SubwordTokenizer;

/// A row's tokens, as `Encoding::packed` has them after their count.
struct PackedTokens {
  std::vector<std::int32_t> ids;
  bool cut = false;
};

/// A text, or a pair of texts, becomes at most `length` ids of a pretrained model's tokenizer. Any
/// number of threads may use it.
class SubwordEncoder {
 public:
  struct Column {
    std::string name;
    std::vector<std::string> missing;  ///< What the job declared as missing.
  };

  std::vector<Column> columns;  ///< One, or the two of a pair.
  std::int64_t length = 0;
  std::int64_t vocabulary = 0;
  std::string tokenizer_json;

  /// Takes the job's length, or the model's, and sets the resolved `text` of `dataset`.
  SubwordEncoder(const DataRequest& request, std::vector<Column> inputs, Dataset& dataset);
  /// From what `write` made. The length and the vocabulary are those of `input`.
  SubwordEncoder(const Json& json, const Shape& input, const std::string& where);
  void write(Json& json) const;

  [[nodiscard]] bool takes_pairs() const { return columns.size() == 2; }
  /// "text, up to 512 of the model's tokens"
  [[nodiscard]] std::string describe() const;

  /// It is parsed at the first call, which for a large one takes a quarter of a second.
  [[nodiscard]] const SubwordTokenizer& tokenizer() const;
  /// `texts` has one for each column. `where` names their row; it may be empty.
  [[nodiscard]] PackedTokens tokens_of(std::span<const std::string_view> texts,
                                       std::string_view where) const;
  void encode(std::span<const std::string_view> texts, std::string_view where,
              std::span<std::byte> record) const;

  /// Adds the inputs `input_ids`, `attention_mask` and, for pairs if asked, `token_type_ids`, each
  /// of [N, any length] int64s. Returns their names in that order.
  [[nodiscard]] onnx::Names export_to(onnx::Writer& graph, bool token_types = true) const;

 private:
  struct Parsed;
  std::shared_ptr<Parsed> parsed_;  ///< Copies share it.
};

/// Fills a record of `Encoding::packed`, which must have room for the ids.
void put_packed(std::span<const std::int32_t> ids, std::span<std::byte> record);

}  // namespace gpurun
