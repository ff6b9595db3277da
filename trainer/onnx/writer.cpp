#include "trainer/onnx/writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "common/core/version.h"

namespace gpurun::onnx {
namespace {

constexpr std::int64_t kIrVersion = 8;
constexpr std::int64_t kOpset = 17;
constexpr std::int64_t kMlOpset = 2;
constexpr std::string_view kMlDomain = "ai.onnx.ml";
constexpr std::string_view kLookUp = "LabelEncoder";

// The numbers of the fields in onnx.proto, by message.
namespace model_field {
enum { kIr = 1, kProducer = 2, kProducerVersion = 3, kGraph = 7, kOpsetImport = 8, kMetadata = 14 };
}
namespace graph_field {
enum { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12 };
}
namespace node_field {
enum { kInput = 1, kOutput = 2, kName = 3, kOp = 4, kAttribute = 5, kDomain = 7 };
}
namespace attribute_field {
enum { kName = 1, kFloat = 2, kInt = 3, kInts = 8, kStrings = 9, kType = 20 };
}
namespace tensor_field {
enum { kDims = 1, kType = 2, kName = 8, kRawData = 9 };
}
namespace port_field {
enum { kName = 1, kType = 2, kDoc = 3 };
}

Protobuf attribute_of(const Attribute& attribute) {
  using namespace attribute_field;
  enum Kind { kOneFloat = 1, kOneInt = 2, kManyInts = 7, kManyStrings = 8 };
  Protobuf message;
  message.text(kName, attribute.name);
  if (const auto* number = std::get_if<std::int64_t>(&attribute.value)) {
    return message.integer(kInt, *number).integer(kType, kOneInt);
  }
  if (const auto* real = std::get_if<float>(&attribute.value)) {
    return message.real(kFloat, *real).integer(kType, kOneFloat);
  }
  if (const auto* numbers = std::get_if<Ints>(&attribute.value)) {
    for (const std::int64_t number : *numbers) message.integer(kInts, number);
    return message.integer(kType, kManyInts);
  }
  for (const std::string& text : std::get<Names>(attribute.value)) message.text(kStrings, text);
  return message.integer(kType, kManyStrings);
}

Protobuf value_info(const Port& port) {
  // TensorShapeProto {dim = 1 {dim_value = 1, dim_param = 2}}
  Protobuf shape;
  shape.message(1, Protobuf().text(2, "batch"));
  const std::string length = port.length_name();
  for (const std::int64_t axis : port.axes) {
    shape.message(
        1, axis == Port::kAnyLength ? Protobuf().text(2, length) : Protobuf().integer(1, axis));
  }
  // TypeProto {tensor_type = 1 {elem_type = 1, shape = 2}}
  const Protobuf tensor = Protobuf().integer(1, static_cast<int>(port.type)).message(2, shape);
  return Protobuf()
      .text(port_field::kName, port.name)
      .message(port_field::kType, Protobuf().message(1, tensor))
      .text(port_field::kDoc, port.meaning);
}

}  // namespace

void Writer::begin_part(std::string prefix) {
  prefix_ = std::move(prefix);
  inputs_of_part_.clear();
}

std::string Writer::input(const Port& port) {
  inputs_of_part_.push_back(port);
  if (!prefix_.empty() && std::ranges::count(inputs_, port.name, &Port::name) > 0) return port.name;
  graph_.message(graph_field::kInput, value_info(port));
  return inputs_.emplace_back(port).name;
}

void Writer::output(const std::string& value, const Port& port) {
  add_node("Identity", {value}, {port.name}, {});
  graph_.message(graph_field::kOutput, value_info(port));
}

std::string Writer::node(std::string_view op, const Names& inputs,
                         const std::vector<Attribute>& attributes) {
  std::string result = fresh_name(op);
  add_node(op, inputs, {result}, attributes);
  return result;
}

std::string Writer::cast(const std::string& value, Type type) {
  return node("Cast", {value}, {{"to", static_cast<std::int64_t>(type)}});
}

std::string Writer::one_hot(const std::string& ids, std::int64_t width) {
  Ints all(static_cast<std::size_t>(width));
  std::iota(all.begin(), all.end(), 0);
  return cast(node("Equal", {ids, integers(all)}), Type::float32);
}

std::string Writer::look_up(const std::string& strings, Names keys, Ints ids, std::int64_t other) {
  looks_up_ = true;
  return node(kLookUp, {strings},
              {{"keys_strings", std::move(keys)},
               {"values_int64s", std::move(ids)},
               {"default_int64", other}});
}

std::string Writer::look_up_numbers(const std::string& numbers, Ints keys, Ints ids,
                                    std::int64_t other) {
  looks_up_ = true;
  return node(kLookUp, {numbers},
              {{"keys_int64s", std::move(keys)},
               {"values_int64s", std::move(ids)},
               {"default_int64", other}});
}

std::string Writer::largest(const std::string& values, const std::string& count) {
  const Names results = {fresh_name("TopK"), fresh_name("places")};
  add_node("TopK", {values, count}, results, {});
  return results.front();
}

std::string Writer::weights(const std::string& name, const Ints& shape,
                            std::span<const float> values) {
  return constant("gpurun/" + prefix_ + name, Type::float32, shape, std::as_bytes(values));
}

std::string Writer::floats(std::span<const float> values) {
  return constant(fresh_name("floats"), Type::float32, {std::ssize(values)}, std::as_bytes(values));
}

std::string Writer::doubles(std::span<const double> values) {
  return constant(fresh_name("doubles"), Type::float64, {std::ssize(values)},
                  std::as_bytes(values));
}

std::string Writer::integers(const Ints& values) {
  return constant(fresh_name("integers"), Type::int64, {std::ssize(values)},
                  std::as_bytes(std::span(values)));
}

std::string Writer::scalar(float value) {
  return constant(fresh_name("scalar"), Type::float32, {}, std::as_bytes(std::span(&value, 1)));
}

std::string Writer::scalar(double value) {
  return constant(fresh_name("scalar"), Type::float64, {}, std::as_bytes(std::span(&value, 1)));
}

std::string Writer::scalar(std::int64_t value) {
  return constant(fresh_name("scalar"), Type::int64, {}, std::as_bytes(std::span(&value, 1)));
}

std::string Writer::model(const std::vector<std::pair<std::string, std::string>>& metadata) const {
  using namespace model_field;
  Protobuf message;
  message.integer(kIr, kIrVersion).text(kProducer, "gpurun").text(kProducerVersion, version());
  message.message(kGraph, Protobuf(graph_).text(graph_field::kName, "gpurun"));
  // OperatorSetIdProto {domain = 1, version = 2}; StringStringEntryProto {key = 1, value = 2}
  message.message(kOpsetImport, Protobuf().text(1, "").integer(2, kOpset));
  if (looks_up_) message.message(kOpsetImport, Protobuf().text(1, kMlDomain).integer(2, kMlOpset));
  for (const auto& [key, value] : metadata) {
    message.message(kMetadata, Protobuf().text(1, key).text(2, value));
  }
  return message.bytes();
}

/// Inputs have the names of the user's columns, so the others have a prefix.
std::string Writer::fresh_name(std::string_view stem) {
  return fmt::format("gpurun/{}_{}", stem, ++names_);
}

void Writer::add_node(std::string_view op, const Names& inputs, const Names& outputs,
                      const std::vector<Attribute>& attributes) {
  using namespace node_field;
  Protobuf message;
  // ONNX Runtime fuses no node that names an absent input, so those at the end are left out.
  std::span<const std::string> named = inputs;
  while (!named.empty() && named.back().empty()) named = named.first(named.size() - 1);
  for (const std::string& name : named) message.text(kInput, name);
  for (const std::string& name : outputs) message.text(kOutput, name);
  message.text(kName, outputs.front()).text(kOp, op);
  for (const Attribute& attribute : attributes)
    message.message(kAttribute, attribute_of(attribute));
  if (op == kLookUp) message.text(kDomain, kMlDomain);
  graph_.message(graph_field::kNode, message);
}

std::string Writer::constant(std::string name, Type type, const Ints& shape,
                             std::span<const std::byte> bytes) {
  using namespace tensor_field;
  Protobuf tensor;
  for (const std::int64_t axis : shape) tensor.integer(kDims, axis);
  tensor.integer(kType, static_cast<int>(type)).text(kName, name);
  tensor.text(kRawData, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  graph_.message(graph_field::kInitializer, tensor);
  return name;
}

}  // namespace gpurun::onnx
