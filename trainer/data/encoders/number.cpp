#include "trainer/data/encoders/number.h"

#include "trainer/data/encoders/json_form.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/sources/missing_codes.h"

namespace gpurun {

NumberEncoder NumberEncoder::fit(std::vector<double> sorted, bool has_missing) {
  NumberEncoder encoder;
  // Under the flag, the value tells the kinds of gap apart, so that nothing is lost.
  double kind = has_missing ? 1 : 0;
  for (const double code : take_missing_codes(sorted)) encoder.codes[code] = kind++;
  encoder.flagged = kind > 0;
  encoder.scaling = fit_scaling(sorted);
  return encoder;
}

void NumberEncoder::encode(std::span<const double> numbers, std::span<std::byte> records,
                           RecordPlace place) const {
  // Copies, since the compiler must assume that writing bytes changes anything else.
  const Scaling scale = scaling;
  const bool has_flag = flagged;
  const auto put = [&](std::size_t row, double input, bool gap) {
    put_value(records, place.first + row * place.stride, static_cast<float>(input));
    if (has_flag) put_value(records, place.first + row * place.stride + 1, gap ? 1.0F : 0.0F);
  };
  for (std::size_t row = 0; row < numbers.size(); ++row)
    put(row, std::isnan(numbers[row]) ? 0 : scale(numbers[row]), std::isnan(numbers[row]));
  for (const auto& [code, input] : codes) {
    for (std::size_t row = 0; row < numbers.size(); ++row) {
      if (numbers[row] == code) put(row, input, true);
    }
  }
}

void NumberEncoder::write(Json& json) const {
  json["mean"] = scaling.centre;
  json["scale"] = scaling.scale;
  json["flagged"] = flagged;
  if (scaling.knee < kLargestScaled) {
    json["knee"] = scaling.knee;
    json["bound"] = scaling.bound;
  }
  if (!codes.empty()) json["codes"] = codes;
  if (!unit.empty()) json["unit"] = unit;
}

NumberEncoder NumberEncoder::read(const Json& json) {
  NumberEncoder encoder{
      .scaling = {json.at("mean").get<double>(), json.at("scale").get<double>(),
                  json.value("knee", kLargestScaled), json.value("bound", kLargestScaled)},
      .flagged = json.at("flagged").get<bool>(),
      .unit = json.value("unit", "")};
  if (json.contains("codes")) json["codes"].get_to(encoder.codes);
  json_form::require(encoder.scaling.is_valid(), "a scale is not positive");
  json_form::require(encoder.flagged || encoder.codes.empty(), "a code has no flag");
  return encoder;
}

std::pair<std::string, std::string> NumberEncoder::export_to(onnx::Writer& graph,
                                                             const std::string& cells,
                                                             std::span<const double> declared,
                                                             onnx::Names& parts) const {
  std::string known = graph.node("Equal", {cells, cells});  // Only NaN differs from itself.
  const auto exclude = [&](const std::string& values, double number) {
    std::string equal = graph.node("Equal", {values, graph.scalar(number)});
    known = graph.node("And", {known, graph.node("Not", {equal})});
    return equal;
  };
  for (const double number : declared) {
    if (!std::isnan(number)) exclude(cells, number);
  }
  const std::string filled = graph.node("Where", {known, cells, graph.scalar(scaling.centre)});
  std::string input = export_scaling(graph, scaling, filled);
  for (const auto& [code, value] : codes) {
    input = graph.node("Where", {exclude(filled, code), graph.scalar(value), input});
  }
  parts.push_back(graph.cast(input, onnx::Type::float32));
  if (flagged) parts.push_back(graph.cast(graph.node("Not", {known}), onnx::Type::float32));
  return {filled, known};
}

}  // namespace gpurun
