#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "trainer/predict/input/input_reader.h"

namespace gpurun {

// The kinds of input that `open_input` chooses between.

/// `first` has the first of `files` open.
[[nodiscard]] std::unique_ptr<InputReader> open_tables(const StoredModel& model,
                                                       const InputRequest& request,
                                                       std::vector<std::string> files,
                                                       SegmentedInput first);
/// A text on each line of the files, likewise; or without any, the request's `texts`.
[[nodiscard]] std::unique_ptr<InputReader> open_texts(const StoredModel& model,
                                                      const InputRequest& request,
                                                      std::vector<std::string> files,
                                                      std::optional<SegmentedInput> first);
/// Each file is an image, or a text for a text model. `folders` has the class folder of each, or ""
/// for one that is in none.
[[nodiscard]] std::unique_ptr<InputReader> open_files(const StoredModel& model,
                                                      const InputRequest& request,
                                                      std::vector<std::string> files,
                                                      std::vector<std::string> folders);
[[nodiscard]] std::unique_ptr<InputReader> open_arrays(const StoredModel& model,
                                                       const InputRequest& request);

/// The places in `names` of what `--keep` lists, where `*` matches. `where` names the input.
[[nodiscard]] std::vector<std::size_t> columns_to_keep(const std::vector<std::string>& wanted,
                                                       const std::vector<std::string>& names,
                                                       const std::string& where);

}  // namespace gpurun
