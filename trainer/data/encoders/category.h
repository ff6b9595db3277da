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

/// Finds a category, or a class, by any spelling that can mean no other.
class CategoryIndex {
 public:
  CategoryIndex() = default;
  /// With `exact`, or where two of them differ only so, case and spare zeros matter.
  CategoryIndex(const std::vector<std::string>& names, bool exact);

  [[nodiscard]] std::int32_t size() const { return names_.size(); }
  /// Its place among the names, or `Dictionary::kAbsent`.
  [[nodiscard]] std::int32_t find(std::string_view spelling, bool exact = false) const;

 private:
  Dictionary names_;
  Dictionary plain_;  ///< By `plain_spelling`, with the same ids; or empty.
  Dictionary loose_;  ///< Likewise by `loose_spelling`.
};

/// A category becomes one of several inputs, which a record holds as a slot.
struct CategoryEncoder {
  /// One input each, then one for every other value. "" stands for a missing one.
  std::vector<std::string> categories;

  /// `counts` says how many of the training `rows` have each of the `words`.
  [[nodiscard]] static CategoryEncoder fit(const Dictionary& words,
                                           std::span<const std::int64_t> counts, std::int64_t rows,
                                           bool has_missing, PreprocessingRules rules);

  [[nodiscard]] std::int64_t width() const { return std::ssize(categories) + 1; }
  /// The input of a spelling, from 0. `index` is that of `categories`.
  [[nodiscard]] static std::int32_t encode(const CategoryIndex& index, std::string_view spelling) {
    const std::int32_t id = index.find(spelling);
    return id == Dictionary::kAbsent ? index.size() : id;
  }

  void write(Json& json) const;
  [[nodiscard]] static CategoryEncoder read(const Json& json);

  /// [N, 1] of strings -> [N, width]. `exact` is as for `CategoryIndex`.
  [[nodiscard]] std::string export_to(onnx::Writer& graph, const std::string& cells,
                                      const std::vector<std::string>& declared_missing,
                                      bool exact) const;
};

}  // namespace gpurun
