#include "trainer/export/huggingface.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/core/files.h"
#include "trainer/pretrained/image_processor.h"
#include "trainer/pretrained/pretrained_network.h"
#include "trainer/pretrained/tokenizer_files.h"
#include "trainer/state/checkpoint_tensors.h"
#include "trainer/state/output_matching.h"

namespace gpurun {
namespace {

std::string indented(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json exported_config(const StoredModel& model) {
  const ModelDescription& description = model.description().value();
  const std::vector<std::string> labels = output_names(model.target());
  Json config = description.read_config().json();
  const std::string classifier = classifier_class(description);
  if (classifier.empty()) {
    const Shape& input = model.network().input;
    config["num_classes"] = labels.size();
    config["label_names"] = labels;
    if (config.contains("model_args")) config["model_args"].erase("num_classes");
    if (!config.contains("pretrained_cfg")) config["pretrained_cfg"] = Json(config);
    Json& images = config["pretrained_cfg"];
    images.erase("architecture");
    for (const char* key :
         {"label_names", "label_descriptions", "test_input_size", "test_crop_pct"}) {
      if (images.contains(key)) images.erase(key);
    }
    images["num_classes"] = labels.size();
    images["input_size"] = {input.channels, input.height, input.width};
    return config;
  }
  for (const char* key : {"_name_or_path", "torch_dtype"}) config.erase(key);
  config["architectures"] = {classifier};
  config["dtype"] = "float32";
  config["problem_type"] =
      model.target().task == Task::regression ? "regression" : "single_label_classification";
  for (std::size_t i = 0; i < labels.size(); ++i) {
    config["id2label"][std::to_string(i)] = labels[i];
    config["label2id"][labels[i]] = i;
  }
  return config;
}

void undo_standardisation(const TargetInfo& target, const Slice& slice, std::span<float> values) {
  const std::int64_t width = slice.parameter->count() / target.outputs();
  const bool is_bias = slice.parameter->shape.size() == 1;
  std::int64_t at = slice.first;
  for (float& value : values) {
    const std::int64_t output = at++ / width;
    value = static_cast<float>(value * target.scale[output] + (is_bias ? target.mean[output] : 0));
  }
}

void write_weights(const StoredModel& model, const std::filesystem::path& path) {
  const std::vector<SavedTensor> tensors = model_tensors(model.network());
  // PyTorch's batch norm also stores a count, which its arithmetic does not use.
  std::vector<TensorShape> shapes;
  for (const SavedTensor& tensor : tensors) {
    if (!tensor.name.ends_with(".running_mean")) continue;
    shapes.push_back(
        {tensor.name.substr(0, tensor.name.rfind('.')) + ".num_batches_tracked", {}, "I64"});
  }
  const std::string counts(shapes.size() * sizeof(std::int64_t), '\0');
  for (const SavedTensor& tensor : tensors)
    shapes.push_back({tensor.name, tensor.parameter->shape});

  AtomicFile file(path);
  file.append(safetensors_header(shapes, {{"format", "pt"}}) + counts);
  std::vector<float> values;
  for (const SavedTensor& tensor : tensors) {
    for (const Slice& slice : slices_of(*tensor.parameter)) {
      values.resize(slice.count);
      model.read(slice, values);
      if (tensor.parameter->per_output && model.target().task == Task::regression) {
        undo_standardisation(model.target(), slice, values);
      }
      file.append({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
    }
  }
  file.commit();
}

void write_tokenizer(const StoredModel& model, const std::filesystem::path& folder) {
  const SubwordEncoder& text = model.preprocessing().subwords.value();
  write_atomically(folder / "tokenizer.json", text.tokenizer_json);
  write_atomically(
      folder / "tokenizer_config.json",
      write_tokenizer_config(model.description().value(), text.tokenizer(), text.length,
                             text.takes_pairs() && model.network().reads_token_types));
}

/// The model's own, unless it has none or the job has chosen another size.
std::string exported_processor(const StoredModel& model) {
  const ModelDescription& description = model.description().value();
  ImageProcessor processor = read_image_processor(description);
  if (!description.processor.empty() && processor.shape == model.network().input)
    return description.processor;
  processor.shape = model.network().input;
  processor.framing = model.preprocessing().image.framing.value_or(processor.framing);
  return write_image_processor(processor);
}

}  // namespace

void write_huggingface_folder(const StoredModel& model, const std::filesystem::path& folder) {
  write_atomically(folder / "config.json", indented(exported_config(model)));
  write_weights(model, folder / "model.safetensors");
  if (model.network().input.packed) {
    write_tokenizer(model, folder);
  } else if (!classifier_class(model.description().value()).empty()) {
    write_atomically(folder / "preprocessor_config.json", exported_processor(model));
  }
}

std::string python_to_load(const StoredModel& model, const std::filesystem::path& folder) {
  const auto literal = [](const std::string& text) {
    return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  if (classifier_class(model.description().value()).empty()) {
    return fmt::format("timm.create_model({}, pretrained=True)",
                       literal("local-dir:" + folder.string()));
  }
  return fmt::format("transformers.AutoModelFor{}Classification.from_pretrained({})",
                     model.network().input.packed ? "Sequence" : "Image", literal(folder.string()));
}

}  // namespace gpurun
