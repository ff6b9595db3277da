#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/files.h"

namespace gpurun {

using Metadata = std::map<std::string, std::string>;

/// A file in the safetensors format, checked and mapped.
class SafetensorsFile {
 public:
  struct Entry {
    std::string dtype;
    std::vector<std::int64_t> shape;
    std::span<const std::byte> bytes;
  };

  enum class Integers { refused, converted };

  explicit SafetensorsFile(const std::filesystem::path& path);
  /// Over bytes that outlive it. `where` names them in errors.
  SafetensorsFile(std::string_view bytes, std::string where);

  [[nodiscard]] const std::string& where() const { return where_; }
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] const std::map<std::string, Entry>& entries() const { return entries_; }
  /// The tensors and metadata whose names begin with `prefix`, without it. The part also has the
  /// metadata whose keys have no dot.
  [[nodiscard]] SafetensorsFile part(std::string_view prefix) const;
  /// Fills `values` from an F16, BF16, F32 or F64 tensor, beginning with its `first`. They must all
  /// be finite. Booleans count as integers.
  void read(const std::string& name, std::int64_t first, std::span<float> values,
            Integers integers = Integers::refused) const;

 private:
  SafetensorsFile() = default;
  void read_header(std::string_view bytes);

  std::string where_;
  MappedFile file_;
  Metadata metadata_;
  std::map<std::string, Entry> entries_;
};

struct TensorShape {
  std::string name;
  std::vector<std::int64_t> shape;
  const char* dtype = "F32";
};

/// The start of a safetensors file. The values of these tensors follow it, in this order.
[[nodiscard]] std::string safetensors_header(const std::vector<TensorShape>& tensors,
                                             const Metadata& metadata);

}  // namespace gpurun
