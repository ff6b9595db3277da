#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trainer/predict/input/input_reader.h"

namespace gpurun {

/// The file as a table that has all the columns that the request needs, in any order and among any
/// others. Without a header it has the training table's columns, with or without the targets, or
/// only the inputs. `name` is for notices.
[[nodiscard]] Table open_table(const std::filesystem::path& file, const std::string& name,
                               const StoredModel& model, const InputRequest& request,
                               std::vector<Notice>& notices);

/// Whether the start of a file is like the table that a text model was trained on, and not prose.
[[nodiscard]] bool is_like_training_table(const std::filesystem::path& file,
                                          const StoredModel& model, const DataSpec& given);

/// Whether a table's first rows would be passed over for having fewer cells, with no header below.
[[nodiscard]] bool is_uneven_without_header(const std::filesystem::path& file,
                                            const StoredModel& model, const DataSpec& given);

/// Whether the file has no header, and lines that no delimiter cuts into cells.
[[nodiscard]] bool has_single_texts(const std::filesystem::path& file, const StoredModel& model,
                                    const DataSpec& given);

}  // namespace gpurun
