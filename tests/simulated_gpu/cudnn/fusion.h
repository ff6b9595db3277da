#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/simulated_gpu/libraries/operand.h"

namespace gpurun::simulated {

struct Descriptor;

/// A graph of matmuls, pointwise operations, reductions and reshapes on tensors of four axes, which
/// cuDNN would compile into one kernel. Each operation is carried out as NVIDIA describes it, so
/// nothing here knows what attention is.
class Fusion {
 public:
  struct Tensor {
    Operand operand;  ///< Integers and booleans count as float32.
    bool integers = false;
    bool is_virtual = false;
    bool by_value = false;  ///< One float32 in the host's memory.
    bool written = false;
    std::int64_t alignment = 0;
  };
  using Values = std::vector<float>;

  /// Null if the graph has anything else.
  [[nodiscard]] static std::shared_ptr<const Fusion> read(const Descriptor& graph);

  /// By id.
  [[nodiscard]] const std::map<std::int64_t, Tensor>& tensors() const { return tensors_; }
  [[nodiscard]] int matmuls() const;

  /// `memory` has the tensors that are not virtual. Gives the rule that their values break, if any.
  [[nodiscard]] std::string run(const std::map<std::int64_t, void*>& memory, bool wrong) const;

  enum class Kind { matmul, pointwise, reduction, reshape };
  /// Absent inputs are nothing. A matmul's are a, b, and its m, n and k for each batch.
  struct Step {
    Kind kind = Kind::reshape;
    int mode = 0;
    std::int64_t axis = 0;
    std::vector<std::optional<std::int64_t>> inputs;
    std::int64_t result = 0;
  };

 private:
  std::map<std::int64_t, Tensor> tensors_;
  std::vector<Step> steps_;
};

}  // namespace gpurun::simulated
