#include "trainer/export/peft.h"

#include <nlohmann/json.hpp>
#include <set>

#include "common/core/files.h"
#include "trainer/export/published_weights.h"
#include "trainer/pretrained/lora.h"
#include "trainer/pretrained/pretrained_network.h"

namespace gpurun {
namespace {

/// peft goes by modules, and transformers 5 names those of vision models otherwise than its files
/// do.
std::string module_name(std::string name) {
  const auto rename = [&](std::string_view old, const char* now) {
    if (const std::size_t at = name.find(old); at != std::string::npos)
      name.replace(at, old.size(), now);
  };
  if (!name.starts_with("vit.") && !name.starts_with("dinov2.")) return name;
  rename("vit.encoder.layer.", "vit.layers.");
  rename("attention.query", "q_proj");
  rename("attention.key", "k_proj");
  rename("attention.value", "v_proj");
  rename("attention.output.dense", "attention.o_proj");
  rename("intermediate.dense", "mlp.fc1");
  rename("output.dense", "mlp.fc2");
  return name;
}

}  // namespace

void write_peft_folder(const StoredModel& model, const std::filesystem::path& folder) {
  const ModelDescription& description = model.description().value();
  std::vector<PublishedTensor> tensors;
  std::vector<std::string> adapted;
  std::set<std::string> whole;
  for (const Parameter& parameter : model.network().parameters) {
    if (!parameter.trained()) continue;
    const std::string name = module_name(parameter.name);
    tensors.push_back({"base_model.model." + name, &parameter});
    if (name.ends_with(kLoraUp)) adapted.push_back(name.substr(0, name.rfind(kLoraUp)));
    if (!is_adapter(name))
      whole.insert(name.substr(0, is_of_head(name) ? name.find('.') : name.rfind('.')));
  }
  write_published_weights(model, tensors, folder / "adapter_model.safetensors");

  const std::string& source = description.source;
  const std::size_t at = source.starts_with('/') ? std::string::npos : source.rfind('@');
  Json task;
  if (model.network().input.packed) task = model.preprocessing().language ? "CAUSAL_LM" : "SEQ_CLS";
  const Json config = {
      {"peft_type", "LORA"},
      {"task_type", task},
      {"base_model_name_or_path", source.substr(0, at)},
      {"revision", at == std::string::npos ? Json() : Json(source.substr(at + 1))},
      {"r", description.lora.rank},
      {"lora_alpha", description.lora.alpha},
      {"lora_dropout", description.lora.dropout},
      {"target_modules", adapted},
      {"modules_to_save", whole.empty() ? Json() : Json(whole)},
      {"fan_in_fan_out", description.read_config().text("model_type", "") == "gpt2"},
      {"bias", "none"},
      {"inference_mode", true}};
  write_atomically(folder / "adapter_config.json",
                   config.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace gpurun
