#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/encoders/bag.h"

namespace gpurun {

/// Learns the bag of one column from its training texts, in bounded memory.
class BagFitter {
 public:
  /// It will be given `texts` texts, and is one of `columns` that share the memory and the terms.
  BagFitter(std::int64_t texts, std::int64_t columns);
  void add(std::string_view text);

  /// The bags of all of a table's columns. One in which no word recurs has no terms.
  [[nodiscard]] static std::vector<BagEncoder> finish(std::span<const BagFitter> columns);

 private:
  void count(std::string_view term);
  void forget_rare_terms();
  /// Its `share` is the mean of the texts' squared lengths.
  [[nodiscard]] BagEncoder finish_alone() const;

  std::int64_t columns_;
  std::int64_t stride_;  ///< Between the texts of the sample.
  std::int64_t texts_ = 0;
  Dictionary terms_;
  std::vector<std::int64_t> counts_;      ///< Per term: the texts that have it.
  std::vector<std::int64_t> last_texts_;  ///< Per term: the last of those, counted from 1.
  std::vector<std::string> sample_;
};

}  // namespace gpurun
