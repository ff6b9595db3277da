#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/sources/sources.h"

namespace gpurun {

/// Whether the folders and files that a job names for training hold images, texts or tables.
[[nodiscard]] SourceKind kind_of_examples(std::span<const std::filesystem::path> given,
                                          const DataSpec& spec);

/// The paths of the files in and below a folder.
struct FolderListing {
  std::vector<std::string> examples;
  std::vector<std::string> others;  ///< Such as a README.
};

/// Divides them by the rule for class folders of images or of texts.
[[nodiscard]] FolderListing list_examples(const std::filesystem::path& folder, SourceKind kind);

/// The images or texts of one split, and their classes. What is given is one of:
///  - folders with a subfolder for each class, which may be nested further;
///  - several folders that are each a class;
///  - files, whose class is the folder that they are in.
[[nodiscard]] ExampleFiles find_examples(std::span<const std::filesystem::path> given,
                                         SourceKind kind, Split split, const std::string& where,
                                         PreprocessingRules rules, std::vector<Notice>& notices);

}  // namespace gpurun
