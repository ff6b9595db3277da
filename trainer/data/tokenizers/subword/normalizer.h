#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/tokenizers/subword/replace.h"

namespace gpurun::subword {

/// A file's `normalizer`, which rewrites a text before it is cut.
class Normalizer {
 public:
  using Step = std::function<std::string(std::string_view, const GrowthLimit&)>;

  explicit Normalizer(const Setting& setting);
  [[nodiscard]] bool empty() const { return steps_.empty(); }
  /// What it may make of a text of so many bytes.
  [[nodiscard]] GrowthLimit limit_for(std::size_t bytes) const { return {bytes, where_}; }
  /// Adds to `work` the bytes that its steps have written.
  [[nodiscard]] std::string apply(std::string_view text, std::size_t* work = nullptr) const;

 private:
  void add(const Setting& step);
  void add_bert(const Setting& step);

  std::vector<Step> steps_;
  std::string where_;
};

}  // namespace gpurun::subword
