#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "common/core/protobuf.h"

namespace gpurun::onnx {

using Ints = std::vector<std::int64_t>;
using Names = std::vector<std::string>;

/// With the numbers that ONNX gives them.
enum class Type { float32 = 1, uint8 = 2, uint16 = 4, int64 = 7, string = 8, float64 = 11 };

/// An input or output of the model. Its first axis, the rows, is free and not among `axes`.
struct Port {
  static constexpr std::int64_t kAnyLength = -1;

  std::string name;
  Type type = Type::float32;
  Ints axes;
  std::string meaning;

  /// Of an axis of any length. Those of one name must be equally long, as ids and their mask are,
  /// and two texts are not.
  [[nodiscard]] std::string length_name() const {
    return type == Type::string ? name + "_length" : "length";
  }

  bool operator==(const Port&) const = default;
};

/// A setting of a node, named as ONNX's operator names it.
struct Attribute {
  std::string name;
  std::variant<std::int64_t, float, Ints, Names> value;
};

/// An ONNX model of opset 17, being written. Values are known by their names.
class Writer {
 public:
  /// Begins a part, such as one member of an average. Its weights' names get the `prefix`.
  void begin_part(std::string prefix);
  /// An input of an earlier part is shared, if it has that name.
  std::string input(const Port& port);
  void output(const std::string& value, const Port& port);

  /// Returns the name of its one result. Its last inputs may be empty, for absent ones.
  std::string node(std::string_view op, const Names& inputs,
                   const std::vector<Attribute>& attributes = {});
  std::string cast(const std::string& value, Type type);
  /// [N, 1] of ids -> [N, width] of floats
  std::string one_hot(const std::string& ids, std::int64_t width);
  /// The id of each string, or `other`.
  std::string look_up(const std::string& strings, Names keys, Ints ids, std::int64_t other);
  /// The same for int64s.
  std::string look_up_numbers(const std::string& numbers, Ints keys, Ints ids, std::int64_t other);
  /// The largest values along the last axis, in falling order. `count` names a list of one number.
  std::string largest(const std::string& values, const std::string& count);

  std::string weights(const std::string& name, const Ints& shape, std::span<const float> values);
  std::string floats(std::span<const float> values);
  std::string doubles(std::span<const double> values);
  std::string integers(const Ints& values);
  std::string scalar(float value);
  std::string scalar(double value);
  std::string scalar(std::int64_t value);

  [[nodiscard]] const std::vector<Port>& inputs() const { return inputs_; }
  /// Those that the current part has asked for.
  [[nodiscard]] const std::vector<Port>& inputs_of_part() const { return inputs_of_part_; }
  /// The bytes of the file.
  [[nodiscard]] std::string model(
      const std::vector<std::pair<std::string, std::string>>& metadata) const;

 private:
  std::string fresh_name(std::string_view stem);
  void add_node(std::string_view op, const Names& inputs, const Names& outputs,
                const std::vector<Attribute>& attributes);
  std::string constant(std::string name, Type type, const Ints& shape,
                       std::span<const std::byte> bytes);

  Protobuf graph_;
  std::vector<Port> inputs_;
  std::vector<Port> inputs_of_part_;
  std::string prefix_;
  int names_ = 0;
  bool looks_up_ = false;
};

}  // namespace gpurun::onnx
