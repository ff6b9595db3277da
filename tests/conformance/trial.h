#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "tests/conformance/compare.h"
#include "tests/conformance/conformance.h"

namespace gpurun::conformance {

/// A small program on a back end of its own. Sanitizers see into neither generated code nor a GPU,
/// so the arena is watched instead: results start as NaN, and canaries surround every tensor.
class Trial {
 public:
  explicit Trial(const BackendFactory& factory,
                 std::unique_ptr<Communicator> group = make_single_communicator());

  /// A tensor that must not change. No values give "none", for an optional operand.
  TensorId input(const Values& values, DType dtype = DType::f32);
  /// A tensor that starts with `values` and may change. No values give "none".
  TensorId state(const Values& values, DType dtype = DType::f32);
  /// A tensor that starts as NaN (-1 for int32).
  TensorId output(Count count, DType dtype = DType::f32);
  /// A float32 result that accumulates onto `held`, or without any, an output.
  TensorId output_onto(const Values& held, Count count);
  /// So many values of another tensor, from `first` on.
  TensorId part_of(TensorId whole, Count first, Count count);
  /// Gives a tensor other first values, for the runs from now on.
  void replace(TensorId id, const Values& values);

  /// Runs the operations. The test fails if they change an input or a canary, or if a second run
  /// gives other bytes. Call it once, after adding the tensors.
  void run(std::vector<Operation> operations, const Batch& batch = {});
  /// Runs the compiled program on another batch, from the tensors' first values.
  void run_again(const Batch& batch);

  /// What a tensor held after the last run.
  [[nodiscard]] Values operator[](TensorId id) const;
  [[nodiscard]] std::string method_of(std::size_t operation) const {
    return executable_->method_of(operation);
  }

 private:
  using Image = std::vector<std::byte>;

  void add_canaries(Count bytes);
  [[nodiscard]] Image execute(const Image& start, const Batch& batch);
  [[nodiscard]] Image decoy() const;
  void expect_no_stray_writes() const;

  std::unique_ptr<Communicator> group_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Executable> executable_;
  Program program_;
  std::vector<bool> writable_;  ///< By tensor.
  Image before_;
  Image after_;
};

}  // namespace gpurun::conformance
