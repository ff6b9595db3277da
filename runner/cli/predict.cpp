#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "common/core/clocks.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "common/text/utf8.h"
#include "runner/cli/commands.h"
#include "runner/job/data_overrides.h"
#include "runner/predict/output_file.h"
#include "runner/predict/session.h"
#include "runner/report/class_scores.h"
#include "runner/report/result_checks.h"
#include "runner/report/run_footer.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/byte_stream.h"
#include "trainer/predict/prediction_writer.h"
#include "trainer/predict/scorer.h"

namespace gpurun {
namespace {

/// The format that `--format` has `stated`, or else the one that the output's name promises. A name
/// that promises another is refused.
PredictionStyle::Format output_format(const std::string& stated,
                                      const std::filesystem::path& output) {
  using Format = PredictionStyle::Format;
  constexpr auto kEndings =
      std::to_array<std::pair<std::string_view, Format>>({{"", Format::csv},
                                                          {".csv", Format::csv},
                                                          {".txt", Format::csv},
                                                          {".tsv", Format::tsv},
                                                          {".tab", Format::tsv},
                                                          {".jsonl", Format::jsonl},
                                                          {".ndjson", Format::jsonl},
                                                          {".json", Format::json}});
  constexpr auto kBinary = std::to_array<std::string_view>(
      {".gz", ".zip", ".zst", ".bz2", ".xz", ".xls", ".xlsx", ".ods", ".parquet", ".feather",
       ".arrow", ".npy", ".npz", ".pkl", ".h5", ".safetensors"});
  const std::string ending = folded(output.extension().native());
  const bool binary = std::ranges::count(kBinary, ending) > 0;
  for (const auto& [known, format] : kEndings) {
    if (!binary && known == (stated.empty() ? ending : "." + stated)) return format;
  }
  refuse_key(output.string(),
             "predictions are written as plain CSV, TSV, JSON or JSON Lines, and this name ends as "
             "none of them",
             binary
                 ? "end the name in .csv, .tsv, .json or .jsonl; to pack them, pipe them into gzip"
                 : "end the name in .csv, .tsv, .json or .jsonl, or choose one with --format");
}

namespace fs = std::filesystem;

InputRequest request_of(const ModelArguments& arguments, bool has_texts) {
  InputRequest request{.inputs = {arguments.inputs.begin(), arguments.inputs.end()},
                       .dialect = read_dialect(arguments.sets)};
  if (!request.inputs.empty() || has_texts) return request;
  if (::isatty(STDIN_FILENO) != 0) {
    refuse_key("", "no INPUT is given", "name a file or a folder, or - for standard input");
  }
  request.inputs = {"-"};
  return request;
}

InputRequest::Form form_named(const std::string& name) {
  using Form = InputRequest::Form;
  if (name == "table") return Form::table;
  if (name == "lines") return Form::lines;
  return name == "whole" ? Form::whole : Form::automatic;
}

PredictionStyle style_of(const PredictArguments& arguments, const fs::path& output) {
  if (arguments.name.empty()) refuse_key("", "--name is empty", "give the column a name");
  return {.format = output_format(arguments.format, output),
          .name = arguments.name,
          .probabilities = !arguments.no_probabilities,
          .exact = arguments.exact};
}

}  // namespace

Predictor::Options predictor_options(const ModelArguments& arguments) {
  Predictor::Options options{.quiet = arguments.quiet};
  if (arguments.device == "gpu") options.device = ResourcesSpec::Device::gpu;
  if (arguments.device == "cpu") options.device = ResourcesSpec::Device::cpu;
  return options;
}

int predict_command(const PredictArguments& arguments, Console& console) {
  const Stopwatch watch;
  if (arguments.output == "") refuse_key("", "-o is empty", "name a file, or leave the option out");
  const fs::path path = arguments.output.value_or("");
  const PredictionStyle style = style_of(arguments, path);
  InputRequest request = request_of(arguments.common, !arguments.texts.empty());
  request.texts = arguments.texts;
  request.form = form_named(arguments.form);
  request.keep = arguments.keep;
  PredictionSession session(arguments.common.model, std::move(request),
                            predictor_options(arguments.common), console);

  OutputFile output(path, [&](const fs::path& file) {
    std::error_code ignored;
    return session.input().reads(file) || fs::equivalent(file, session.weights_file(), ignored);
  });
  PredictionWriter writer(session.model().target(), session.input().columns(), style);
  const bool terminal = output.is_terminal();
  std::string header = writer.header();
  bool is_read = true;
  const auto write = [&](const std::string& lines) {
    const std::string text = std::exchange(header, {}) + lines;
    return is_read = output.write(terminal ? escape_lines(text) : text);
  };
  const std::int64_t rows = session.run(
      [&](const Chunk& chunk, std::span<const float> outputs) {
        return write(writer.lines(outputs, chunk.cells));
      },
      !path.empty() && !terminal);
  if (!is_read || !write(writer.footer())) return 0;
  output.finish();

  if (writer.unanswered_rows() > 0) {
    console.warn({.cause = "output_not_finite",
                  .message = fmt::format("the model's output overflows for {}, which got no answer",
                                         pluralize(writer.unanswered_rows(), "row")),
                  .remedy = "look for huge values in the rows whose prediction is empty"});
  }
  if (const std::optional<Notice> guard = writer.guard_warning())
    console.warn({guard->cause, guard->message, "add --exact for the cells as they are"});
  if (!arguments.common.quiet && !path.empty() && path != "-") {
    console.print(fmt::format("Wrote {} to {} in {}\n", pluralize(rows, "row"),
                              escape(path.string()), format_seconds(watch.seconds())));
  }
  return 0;
}

int evaluate_command(const EvaluateArguments& arguments, Console& console) {
  InputRequest request = request_of(arguments.common, false);
  const std::string input = name_of_input(request.inputs.front());
  request.labelled = true;
  request.targets = arguments.targets;
  PredictionSession session(arguments.common.model, std::move(request),
                            predictor_options(arguments.common), console);

  const Objective objective = session.model().objective();
  Scorer scorer(session.model().target(), objective);
  const std::int64_t rows = session.run(
      [&](const Chunk& chunk, std::span<const float> outputs) {
        scorer.add({.targets = std::as_bytes(std::span(chunk.targets))}, 0, outputs);
        return true;
      },
      true);
  if (rows == 0) {
    refuse_data(input, "no row has a target",
                "rows without targets cannot be scored; `gpurun predict` takes them");
  }
  const Scores scores = scorer.scores();
  if (const std::optional<Notice> warning = check_predictions(scores)) console.warn(*warning);
  print_result(arguments.json ? scores_json(scores)
                              : fmt::format("{}: {}\n{}", pluralize(rows, "row"),
                                            describe_scores(scores), describe_classes(scores)));
  return 0;
}

}  // namespace gpurun
