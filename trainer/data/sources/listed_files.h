#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/dataset.h"

namespace gpurun {

/// Finds the files that one table's cells name, with either kind of slash. They lie in the table's
/// folder or up to two levels below it, as those of train.csv do in train/, and may be named
/// without their ending. The first file that is found settles that for all.
class ListedFiles {
 public:
  /// Under the first `rules`, only the table's folder is looked in.
  explicit ListedFiles(std::filesystem::path table,
                       PreprocessingRules rules = PreprocessingRules::current);

  [[nodiscard]] const std::filesystem::path& table() const { return table_; }
  /// The file need not exist. One that could be in either of two places is refused.
  [[nodiscard]] std::string path_of(std::string_view cell);

 private:
  struct Place {
    std::filesystem::path folder;
    std::string_view ending;

    [[nodiscard]] std::string path_of(std::string_view cell) const;
  };
  void search(std::string_view cell);

  std::filesystem::path table_;
  Place place_;
  int searches_left_;
  std::optional<std::vector<std::filesystem::path>> folders_;
};

}  // namespace gpurun
