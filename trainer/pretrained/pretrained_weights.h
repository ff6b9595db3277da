#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "trainer/pretrained/hub/model_files.h"
#include "trainer/state/safetensors.h"

namespace gpurun {

/// Whether it has them as safetensors. Nothing is downloaded.
[[nodiscard]] bool has_weights(ModelFiles& files);

/// The tensors of a published model, by their own names, from one mapped file or from shards.
/// Asking about a tensor that is not there, or cannot be read, is an Error of bad input.
class PretrainedWeights {
 public:
  /// Fetches `model.safetensors`, or else its index and the shards. It does not keep `files`.
  explicit PretrainedWeights(ModelFiles& files);

  /// Sorted.
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool contains(const std::string& name) const { return shard_of_.contains(name); }
  /// Checked against the tensor's bytes.
  [[nodiscard]] const std::vector<std::int64_t>& shape(const std::string& name) const;
  /// Fills `values`, beginning with the tensor's `first` in row-major order. Integers and booleans
  /// become floats too. The pages that were read do not stay in the process's memory.
  void read(const std::string& name, std::int64_t first, std::span<float> values) const;

  /// A hash of all tensors' names and bytes.
  [[nodiscard]] std::string digest() const;

 private:
  void add_shards(ModelFiles& files, const std::filesystem::path& index);
  [[nodiscard]] const SafetensorsFile& shard_with(const std::string& name) const;

  std::string where_;
  std::vector<SafetensorsFile> shards_;
  std::map<std::string, std::size_t> shard_of_;
};

}  // namespace gpurun
