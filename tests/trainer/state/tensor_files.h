#pragma once

#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "trainer/state/safetensors.h"

// Whole tensors and whole files in memory, which only tests can afford.
namespace gpurun {

struct NamedTensor {
  std::string name;
  std::vector<std::int64_t> shape;
  std::vector<float> values;
};

inline std::string write_safetensors(const std::vector<NamedTensor>& tensors,
                                     const Metadata& metadata) {
  std::vector<TensorShape> shapes;
  std::string values;
  for (const NamedTensor& tensor : tensors) {
    shapes.push_back({tensor.name, tensor.shape});
    values.append(reinterpret_cast<const char*>(tensor.values.data()),
                  tensor.values.size() * sizeof(float));
  }
  return safetensors_header(shapes, metadata) + values;
}

inline std::vector<float> floats_of(const SafetensorsFile& file, const std::string& name) {
  file.read(name, 0, {});  // This refuses a shape that the file has no values for.
  const std::vector<std::int64_t>& shape = file.entries().at(name).shape;
  std::vector<float> values(
      std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<>()));
  file.read(name, 0, values);
  return values;
}

}  // namespace gpurun
