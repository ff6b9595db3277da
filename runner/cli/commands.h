#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runner/predict/predictor.h"
#include "runner/report/console.h"
#include "runner/runs/run_mode.h"

// The commands, with their arguments parsed. Each returns the exit code, or throws an Error.
namespace gpurun {

/// Parses the words after the program's name, and runs the command that they name.
[[nodiscard]] int run_command_line(std::vector<std::string> words, Console& console);

struct JobArguments {
  std::filesystem::path file;
  std::vector<std::string> sets;  ///< "KEY=VALUE"
};

struct RunArguments {
  JobArguments job;
  std::filesystem::path output;  ///< Overrides the job's; empty for none.
  RunMode mode = RunMode::usual;
  bool quiet = false;
  bool verbose = false;
  bool profile = false;
  bool detach = false;
  std::vector<std::string> other_gpus;  ///< As in `RunRequest`.
};

struct SubmitArguments {
  RunArguments run;
  bool dry_run = false;
};

struct PlanArguments {
  JobArguments job;
  bool json = false;
};

struct StatusArguments {
  std::string run;  ///< Empty for all under runs/.
  bool json = false;
  bool gpus = false;
};

struct LogsArguments {
  std::string run;
  bool follow = false;
  std::optional<int> rank;
};

[[nodiscard]] int status_command(const StatusArguments& arguments);
[[nodiscard]] int gpu_status_command(bool json);
[[nodiscard]] int logs_command(const LogsArguments& arguments, Console& console);
[[nodiscard]] int wait_command(const std::vector<std::string>& runs, Console& console);
[[nodiscard]] int stop_command(const std::filesystem::path& place, Console& console);
[[nodiscard]] int run_command(const RunArguments& arguments, Console& console);
/// `words` are those after `gpurun launch`.
[[nodiscard]] int launch_command(const std::vector<std::string>& words, Console& console);
[[nodiscard]] int submit_command(const SubmitArguments& arguments, Console& console);
/// What the batch script asks: `start RUN` or `limit RUN`.
[[nodiscard]] int requeue_command(const std::vector<std::string>& words, Console& console);
[[nodiscard]] int bench_command(const PlanArguments& arguments, Console& console);
[[nodiscard]] int plan_command(const PlanArguments& arguments, Console& console);

struct DoctorArguments {
  JobArguments job;  ///< Its file is empty for none.
  bool json = false;
};

[[nodiscard]] int doctor_command(const DoctorArguments& arguments, Console& console);

struct InitArguments {
  std::string data;                  ///< Empty for a generated sample.
  std::vector<std::string> targets;  ///< Columns, or an array's file; none to guess.
  std::vector<std::string> sets;     ///< "data.KEY=VALUE"
  std::string file = "job.yaml";
};

[[nodiscard]] int init_command(const InitArguments& arguments, Console& console);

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
  std::string format;  ///< As a name's ending, such as "csv"; empty to go by the output's name.
  std::vector<std::string> keep;
  std::string name = "prediction";
  bool no_probabilities = false;
  bool exact = false;
};

struct EvaluateArguments {
  ModelArguments common;
  std::string targets;
  bool json = false;
};

[[nodiscard]] int predict_command(const PredictArguments& arguments, Console& console);
[[nodiscard]] int evaluate_command(const EvaluateArguments& arguments, Console& console);

struct GenerateArguments {
  ModelArguments common;
  std::optional<std::string> prompt;
  std::int64_t max_tokens = 256;
  double temperature = 0.7;
  double top_p = 0.9;
  std::uint64_t seed = 0;
  bool raw = false;
};

[[nodiscard]] int generate_command(const GenerateArguments& arguments, Console& console);
[[nodiscard]] Predictor::Options predictor_options(const ModelArguments& arguments);

struct ExportArguments {
  std::filesystem::path model;
  std::filesystem::path output;
  std::string format = "onnx";
};

[[nodiscard]] int export_command(const ExportArguments& arguments, Console& console);
[[nodiscard]] int report_command(const std::filesystem::path& place);

}  // namespace gpurun
