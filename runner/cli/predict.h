#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/report/console.h"

// The commands that apply a trained model. Each returns the exit code, or throws an Error.
namespace gpurun {

struct ModelArguments {
  std::string model;
  std::vector<std::string> inputs;  ///< None for standard input.
  std::vector<std::string> sets;    ///< "data.KEY=VALUE"
  std::string device = "auto";
  bool quiet = false;
};

struct PredictArguments {
  ModelArguments common;
  std::vector<std::string> texts;
  std::string form;  ///< "table", "lines" or "whole"; empty to find out.
  std::optional<std::string> output;
  std::string format;  ///< "csv" or "jsonl"; empty to go by the output's name.
  std::vector<std::string> keep;
  std::string name = "prediction";
  bool no_probabilities = false;
};

struct EvaluateArguments {
  ModelArguments common;
  std::string targets;
  bool json = false;
};

[[nodiscard]] int predict_command(const PredictArguments& arguments, Console& console);
[[nodiscard]] int evaluate_command(const EvaluateArguments& arguments, Console& console);

}  // namespace gpurun
