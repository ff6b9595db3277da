#include "trainer/export/huggingface.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/core/files.h"
#include "trainer/data/tokenizers/subword/subword_tokenizer.h"
#include "trainer/export/published_weights.h"
#include "trainer/pretrained/image_processor.h"
#include "trainer/pretrained/lora.h"
#include "trainer/pretrained/pretrained_network.h"
#include "trainer/pretrained/tokenizer_files.h"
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
  if (model.preprocessing().language) return config;
  config["problem_type"] =
      model.target().task == Task::regression ? "regression" : "single_label_classification";
  if (model.target().task == Task::multilabel)
    config["problem_type"] = "multi_label_classification";
  for (std::size_t i = 0; i < labels.size(); ++i) {
    config["id2label"][std::to_string(i)] = labels[i];
    config["label2id"][labels[i]] = i;
  }
  return config;
}

void write_tokenizer(const StoredModel& model, const std::filesystem::path& folder) {
  if (const auto& language = model.preprocessing().language) {
    const ModelDescription& description = model.description().value();
    const SubwordTokenizer tokenizer(language->tokenizer_json(), "the model's tokenizer");
    write_atomically(folder / "tokenizer.json", language->tokenizer_json());
    write_atomically(folder / "tokenizer_config.json",
                     write_tokenizer_config(description, tokenizer,
                                            pretrained_input(description).shape.width, false));
    // A chat's turn need not end with the token that the config names.
    Json ends = Json::array();
    for (std::int32_t id = 0; id < language->vocabulary(); ++id) {
      if (language->ends(id)) ends.push_back(id);
    }
    write_atomically(folder / "generation_config.json", indented({{"eos_token_id", ends}}));
    return;
  }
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
  std::vector<PublishedTensor> tensors;
  for (const Parameter& parameter : model.network().parameters) {
    if (!parameter.values && !is_adapter(parameter.name))
      tensors.push_back({parameter.name, &parameter});
  }
  write_published_weights(model, tensors, folder / "model.safetensors");
  if (model.network().input.packed) {
    write_tokenizer(model, folder);
  } else if (!classifier_class(model.description().value()).empty()) {
    write_atomically(folder / "preprocessor_config.json", exported_processor(model));
  }
}

std::string python_to_load(const StoredModel& model, const std::filesystem::path& folder,
                           bool adapters) {
  const auto literal = [](const std::string& text) {
    return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  if (classifier_class(model.description().value()).empty()) {
    return fmt::format("timm.create_model({}, pretrained=True)",
                       literal("local-dir:" + folder.string()));
  }
  if (adapters)
    return fmt::format("peft.PeftModel.from_pretrained(base, {})", literal(folder.string()));
  const char* task =
      model.network().input.packed ? "SequenceClassification" : "ImageClassification";
  return fmt::format("transformers.AutoModelFor{}.from_pretrained({})",
                     model.preprocessing().language ? "CausalLM" : task, literal(folder.string()));
}

}  // namespace gpurun
