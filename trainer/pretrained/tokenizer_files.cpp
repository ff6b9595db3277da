#include "trainer/pretrained/tokenizer_files.h"

#include <nlohmann/json.hpp>

#include "common/core/files.h"
#include "trainer/data/refuse.h"
#include "trainer/data/tokenizers/subword/subword_tokenizer.h"
#include "trainer/pretrained/hub/model_files.h"

namespace gpurun {
namespace {

Config tokenizer_settings(const ModelDescription& description) {
  return {description.processor.empty() ? "{}" : description.processor,
          description.source + "/tokenizer_config.json"};
}

/// The other classes build their stages anew, from the settings.
bool is_generic(const Config& settings) {
  const std::string name = settings.text("tokenizer_class", "");
  return name == "PreTrainedTokenizerFast" || name == "TokenizersBackend";
}

std::string with_settings(std::string tokenizer, const Config& settings) {
  struct Override {
    const char *setting, *stage, *type, *key;
  };
  constexpr Override kOverrides[] = {
      {"do_lower_case", "normalizer", "BertNormalizer", "lowercase"},
      {"strip_accents", "normalizer", "BertNormalizer", "strip_accents"},
      {"tokenize_chinese_chars", "normalizer", "BertNormalizer", "handle_chinese_chars"},
      {"add_prefix_space", "pre_tokenizer", "ByteLevel", "add_prefix_space"}};
  if (is_generic(settings)) return tokenizer;
  nlohmann::json json;
  bool changed = false;
  for (const auto& [setting, name, type, key] : kOverrides) {
    // Few files need the slow parse. One that is damaged is refused once it is used.
    if (!settings.has(setting) || tokenizer.find(type) == std::string::npos) continue;
    if (json.is_null() && json_is_bounded(tokenizer, kMostCardValues))
      json = nlohmann::json::parse(tokenizer, nullptr, false);
    if (!json.is_object() || !json[name].is_object() || json[name]["type"] != type) continue;
    const nlohmann::json wanted = settings.flag(setting, false);
    changed |= std::exchange(json[name][key], wanted) != wanted;
  }
  return changed ? json.dump() : tokenizer;
}

}  // namespace

void fetch_tokenizer(ModelFiles& files, ModelDescription& description) {
  const auto file = files.first_of({"tokenizer.json", "vocab.txt"});
  if (!file) {
    refuse_data(
        files.where(), "the model has neither tokenizer.json nor vocab.txt",
        "load its tokenizer in Python, and call save_pretrained on it with the model's folder");
  }
  const bool only_words = file->filename() == "vocab.txt";
  const auto settings_in = [&](const char* name, bool needed) {
    const auto found = needed ? files.first_of({name}) : files.find(name);
    return found ? Config(MappedFile(*found, Fault::invalid_data).text(), found->string()).json()
                 : Json::object();
  };
  // A list of words does not say whether case counts, so its settings cannot be done without.
  Json settings = settings_in("tokenizer_config.json", only_words);
  // Older releases of transformers kept the special tokens apart.
  if (!settings.contains("pad_token"))
    settings.update(settings_in("special_tokens_map.json", false));
  description.processor = settings.dump();
  const MappedFile text(*file, Fault::invalid_data);
  description.tokenizer =
      only_words ? tokenizer_json_from_vocab(text.text(), description.processor, files.where())
                 : with_settings(std::string(text.text()), tokenizer_settings(description));
}

bool gives_token_types(const ModelDescription& description) {
  const Config settings = tokenizer_settings(description);
  if (!settings.has("model_input_names")) return !is_generic(settings);
  const Json& names = settings.json().at("model_input_names");
  return std::find(names.begin(), names.end(), "token_type_ids") != names.end();
}

std::string write_tokenizer_config(const ModelDescription& description,
                                   const SubwordTokenizer& tokenizer, std::int64_t length,
                                   bool token_types) {
  Json json = {{"tokenizer_class", "PreTrainedTokenizerFast"},
               {"model_max_length", length},
               {"model_input_names", {"input_ids", "attention_mask"}},
               {"padding_side", "right"},
               {"truncation_side", "right"}};
  if (token_types) json["model_input_names"].push_back("token_type_ids");
  // What the settings leave out, BERT's or RoBERTa's class would have filled in.
  const std::pair<const char*, std::vector<const char*>> specials[] = {
      {"pad_token", {"[PAD]", "<pad>"}},
      {"unk_token", {"[UNK]", "<unk>"}},
      {"cls_token", {"[CLS]", "<s>"}},
      {"sep_token", {"[SEP]", "</s>"}},
      {"mask_token", {"[MASK]", "<mask>"}},
      {"bos_token", {"<s>"}},
      {"eos_token", {"</s>"}}};
  const Config settings = tokenizer_settings(description);
  for (const auto& [key, usual] : specials) {
    std::string token = settings.has_section(key) ? settings.section(key).text("content", "")
                                                  : settings.text(key, "");
    for (const char* one : usual) {
      if (token.empty() && tokenizer.id_of(one)) token = one;
    }
    if (tokenizer.id_of(token)) json[key] = token;
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace gpurun
