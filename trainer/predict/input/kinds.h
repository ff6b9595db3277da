#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "trainer/predict/input/examples.h"
#include "trainer/predict/input/pieces.h"

// The kinds of input that `open_examples` chooses between.
namespace gpurun {

/// `first` has the first of `files` open.
[[nodiscard]] std::unique_ptr<ExampleReader> table_examples(const StoredModel& model,
                                                            const ExampleRequest& request,
                                                            std::vector<std::string> files,
                                                            Pieces first);
/// A text on each line. Likewise.
[[nodiscard]] std::unique_ptr<ExampleReader> line_examples(const StoredModel& model,
                                                           const ExampleRequest& request,
                                                           std::vector<std::string> files,
                                                           Pieces first);
/// The request's `texts`.
[[nodiscard]] std::unique_ptr<ExampleReader> given_examples(const StoredModel& model,
                                                            const ExampleRequest& request);
/// Each file is an image, or a text for a text model. `labels` has the class folder of each, or ""
/// for one that is in none.
[[nodiscard]] std::unique_ptr<ExampleReader> file_examples(const StoredModel& model,
                                                           const ExampleRequest& request,
                                                           std::vector<std::string> files,
                                                           std::vector<std::string> labels);
[[nodiscard]] std::unique_ptr<ExampleReader> array_examples(const StoredModel& model,
                                                            const ExampleRequest& request);

/// The records of image files, decoded side by side. It names those that cannot be.
[[nodiscard]] std::string decode_records(std::span<const std::string> paths,
                                         const StoredModel& model, int threads);

[[nodiscard]] inline std::span<std::byte> bytes_in(std::string& record) {
  return std::as_writable_bytes(std::span(record));
}

}  // namespace gpurun
