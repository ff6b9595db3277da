#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/dataset.h"

namespace gpurun::fuzz {

/// One reader, ready to be given any bytes.
struct Target {
  std::string name;
  /// Refuses the bytes with an Error of bad input, or reads them and checks what it got.
  void (*read)(std::string_view bytes);
  std::vector<std::string> seeds;  ///< Small inputs that are all accepted.
  std::vector<std::string> words;  ///< Pieces of the format, which chance would not find.
};

[[nodiscard]] Target table_target();
[[nodiscard]] Target json_table_target();
[[nodiscard]] Target workbook_target();
[[nodiscard]] Target tokenizer_target();
[[nodiscard]] Target vocab_target();
[[nodiscard]] Target job_target();
[[nodiscard]] Target npy_target();
[[nodiscard]] Target idx_target();
[[nodiscard]] Target safetensors_target();
[[nodiscard]] Target image_target();
[[nodiscard]] Target weights_index_target();
[[nodiscard]] Target hub_response_target();
[[nodiscard]] Target model_config_target();
[[nodiscard]] Target chat_template_target();
[[nodiscard]] std::vector<Target> all_targets();

/// Whether the target reads `bytes`. Whatever is no proper refusal is thrown on: it is a finding.
bool accepts(const Target& target, std::string_view bytes);

/// Writes a file into a folder that lasts as long as the process.
std::filesystem::path scratch_file(std::string_view name, std::string_view bytes);
/// Takes the first byte off an input, for a target that reads the rest in one of several ways.
[[nodiscard]] unsigned take_variant(std::string_view& bytes);
[[nodiscard]] std::string gzipped(std::string_view bytes);
/// Prepares the data anew, and checks that every record is one that the model can be given.
void prepare_and_check(const DataRequest& request);

}  // namespace gpurun::fuzz
