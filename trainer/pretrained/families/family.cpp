#include "trainer/pretrained/families/family.h"

#include <fmt/format.h>

#include <array>

#include "common/text/escape.h"

namespace gpurun::families {
namespace {

constexpr auto kFamilies = std::to_array<Family>({
    {"bert", "bert.", "BertForSequenceClassification", bert_tokens, bert, 0.33},
    {"distilbert", "distilbert.", "DistilBertForSequenceClassification", bert_tokens, distilbert,
     0.33},
    {"roberta", "roberta.", "RobertaForSequenceClassification", roberta_tokens, roberta, 0.2},
    {"xlm-roberta", "roberta.", "XLMRobertaForSequenceClassification", roberta_tokens, roberta,
     0.2},
    {"gpt2", "transformer.", "GPT2LMHeadModel", gpt2_tokens, gpt2, 0.5, true},
    {"llama", "model.", "LlamaForCausalLM", llama_tokens, llama, 0.6, true},
    {"qwen2", "model.", "Qwen2ForCausalLM", llama_tokens, llama, 0.6, true},
    {"resnet", "resnet.", "ResNetForImageClassification", nullptr, resnet, 3.3},
    {"vit", "vit.", "ViTForImageClassification", nullptr, vit, 0.45},
    {"dinov2", "dinov2.", "Dinov2ForImageClassification", nullptr, dinov2, 0.1},
});
constexpr Family kTimm{"timm", "", "", nullptr, timm_resnet, 3.3};

}  // namespace

const Family& family_of(const Config& config) {
  config.require("auto_map", "null");  // The model is then whatever its own code makes it.
  config.require("quantization_config", "null");
  config.require("pruned_heads", "{}");
  if (config.has("architecture")) return kTimm;
  const std::string type = config.text("model_type", "");
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (family.model_type == type) return family;
    known.push_back(family.model_type);
  }
  config.refuse("model_type",
                fmt::format("gpurun builds {} and timm's ResNets", fmt::join(known, ", ")),
                "choose a model of one of these types, or train this one with a program of your "
                "own, in `command`");
}

}  // namespace gpurun::families
