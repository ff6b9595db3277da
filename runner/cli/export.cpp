#include "trainer/export/export.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "common/core/files.h"
#include "common/core/paths.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/cli/commands.h"
#include "runner/predict/find_model.h"
#include "runner/predict/output_file.h"
#include "runner/runs/run_record.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/array/array_reader.h"
#include "trainer/export/huggingface.h"
#include "trainer/export/peft.h"
#include "trainer/predict/average.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostInputsShown = 40;

/// Only the run's training array has them, and it may be gone.
std::optional<onnx::Ints> array_axes_of(const fs::path& run) {
  try {
    const fs::path array = read_record(run).value_or(RunRecord{}).experiment.data.train.inputs;
    std::error_code ignored;
    if (!fs::is_regular_file(array, ignored)) return std::nullopt;
    ByteStream stream(array);
    const onnx::Ints shape = read_array_header(stream).shape;
    if (shape.empty()) return std::nullopt;
    return onnx::Ints(shape.begin() + 1, shape.end());
  } catch (const Error&) {
    return std::nullopt;
  }
}

const char* name_of(onnx::Type type) {
  switch (type) {
    case onnx::Type::uint8:
      return "uint8";
    case onnx::Type::uint16:
      return "uint16";
    case onnx::Type::int64:
      return "int64";
    case onnx::Type::string:
      return "string";
    case onnx::Type::float64:
      return "float64";
    case onnx::Type::float32:
      break;
  }
  return "float32";
}

std::vector<std::string> row_of(const char* role, const onnx::Port& port) {
  std::string shape = "[batch";
  for (const std::int64_t axis : port.axes) {
    shape += ", " + (axis == onnx::Port::kAnyLength ? port.length_name() : std::to_string(axis));
  }
  return {role, port.name, name_of(port.type), shape + "]", port.meaning};
}

std::string describe_ports(const onnx::Export& model) {
  std::vector<std::vector<std::string>> rows;
  for (std::size_t i = 0; i < std::min(model.inputs.size(), kMostInputsShown); ++i) {
    rows.push_back(row_of("input", model.inputs[i]));
  }
  if (model.inputs.size() > kMostInputsShown) {
    rows.push_back({"input", fmt::format("({} more)", model.inputs.size() - kMostInputsShown)});
  }
  rows.push_back(row_of("output", model.output));
  return format_table(rows, "lllll");
}

/// The folder gets its name once it is whole, and never takes the place of anything.
void export_folder(const fs::path& weights, fs::path folder, bool adapters) {
  const StoredModel model{SafetensorsFile(weights)};
  if (!model.description()) {
    refuse_key(weights.string(),
               "this model has layers of its own, which transformers has no class for",
               "export it to ONNX, or load model.safetensors with PyTorch, whose layouts it has");
  }
  if (model.format().further.bytes() > 0) {
    refuse_key(
        weights.string(),
        "this model also takes other columns of its table, which transformers has no class for",
        "export it to ONNX, or train it with only its texts or images in `data.features`");
  }
  if (adapters && model.description()->base.empty()) {
    refuse_key(weights.string(), "this model was not trained as adapters on a pretrained one",
               "use --format huggingface");
  }
  if (!folder.has_filename()) folder = folder.parent_path();
  std::error_code error;
  if (path_exists(folder) && !(is_folder(folder) && fs::is_empty(folder, error))) {
    refuse_key(folder.string(), "this exists, and gpurun overwrites nothing there",
               "name another folder with -o, or remove it");
  }
  const fs::path temporary = temporary_path_for(fs::absolute(folder));
  fs::create_directories(temporary, error);
  if (error)
    refuse_key(folder.string(), "cannot make the folder: " + error.message(),
               "name another with -o");
  try {
    adapters ? write_peft_folder(model, temporary) : write_huggingface_folder(model, temporary);
    if (::rename(temporary.c_str(), folder.c_str()) != 0)
      throw_errno(folder.string(), "make the folder");
  } catch (...) {
    fs::remove_all(temporary, error);
    throw;
  }
  print_result(fmt::format("Wrote {} from {}\nIn Python: {}\n", escape(folder.string()),
                           escape(display_path(weights).string()),
                           escape(python_to_load(model, folder, adapters))));
}

}  // namespace

int export_command(const ExportArguments& arguments, Console& console) {
  if (arguments.format != "onnx") {
    export_folder(find_weights(arguments.model, console), arguments.output,
                  arguments.format == "peft");
    return 0;
  }
  const fs::path& path = arguments.output;
  if (path.extension() != ".onnx") {
    refuse_key(path.string(), "models are exported to ONNX files",
               "end the name in .onnx, or for a fine-tuned model add --format huggingface; PyTorch "
               "can load the run's model.safetensors as it is");
  }
  const fs::path weights = find_weights(arguments.model, console);
  const std::vector<StoredModel> models = open_models(SafetensorsFile(weights));
  const StoredModel& model = models.front();
  if (model.preprocessing().language) {
    refuse_key(weights.string(), "a language model is not exported to ONNX",
               "use `gpurun generate`, or for a fine-tuned one --format huggingface");
  }
  const auto refuse_if_too_large = [&](std::int64_t bytes) {
    if (bytes <= std::numeric_limits<std::int32_t>::max()) return;
    refuse_data(weights.string(),
                fmt::format("the model takes {}, and an ONNX file holds at most 2 GiB",
                            format_bytes(bytes)),
                models.size() > 1 ? "export one fold, such as fold-1 in the run's folder"
                : model.description()
                    ? "export it with --format huggingface"
                    : "load model.safetensors with PyTorch, whose layouts it has");
  };
  refuse_if_too_large(std::ssize(models) * model.network().layout.total_floats *
                      std::int64_t{sizeof(float)});
  const onnx::Export exported = onnx::export_model(models, array_axes_of(weights.parent_path()));
  refuse_if_too_large(std::ssize(exported.bytes));
  OutputFile output(path, [&](const fs::path& file) {
    std::error_code ignored;
    return fs::equivalent(file, weights, ignored);
  });
  if (!output.write(exported.bytes)) return 0;
  output.finish();
  print_result(fmt::format("Wrote {} ({}) from {}\n{}", escape(path.string()),
                           format_bytes(std::ssize(exported.bytes)),
                           escape(display_path(weights).string()), describe_ports(exported)));
  return 0;
}

}  // namespace gpurun
