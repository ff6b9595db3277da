#include "trainer/pretrained/tokenizer_files.h"

#include <nlohmann/json.hpp>

#include "common/core/files.h"
#include "trainer/data/dataset.h"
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

std::string token_in(const Config& settings, const char* key) {
  return settings.has_section(key) ? settings.section(key).text("content", "")
                                   : settings.text(key, "");
}

/// Of several, the one for plain chats.
std::string chat_template_in(const Config& settings) {
  if (!settings.has("chat_template") || !settings.json().at("chat_template").is_array())
    return settings.text("chat_template", "");
  for (const Json& one : settings.json().at("chat_template")) {
    const Config named(one.dump(), "a chat template");
    if (named.text("name", "") == "default") return named.text("template", "");
  }
  return "";
}

/// transformers' class for SentencePiece's BPE ignores how the file treats spaces.
std::string with_llamas_spaces(const std::string& tokenizer, const Config& settings) {
  nlohmann::json json;
  if (json_is_bounded(tokenizer, kMostCardValues))
    json = nlohmann::json::parse(tokenizer, nullptr, false);
  if (!json.is_object() || !json["model"].is_object() || json["model"]["byte_fallback"] != true)
    return tokenizer;
  const bool leading = settings.flag("add_prefix_space", true);
  const char* scheme = settings.flag("legacy", false) ? "always" : "first";
  json["normalizer"] = nullptr;
  json["pre_tokenizer"] = {{"type", "Metaspace"},
                           {"replacement", "\u2581"},
                           {"prepend_scheme", leading ? scheme : "never"},
                           {"split", false}};
  json["decoder"] = nlohmann::json::parse(R"({"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "\u2581"}, "content": " "},
      {"type": "ByteFallback"}, {"type": "Fuse"}]})");
  if (leading)
    json["decoder"]["decoders"].push_back(
        {{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return json.dump();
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
  if (settings.text("tokenizer_class", "").starts_with("LlamaTokenizer"))
    return with_llamas_spaces(tokenizer, settings);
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

void fetch_tokenizer(ModelFiles& files, ModelDescription& description, bool causal) {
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
  Json settings = settings_in("tokenizer_config.json", only_words || causal);
  // Older releases of transformers kept the special tokens apart.
  if (!settings.contains("pad_token"))
    settings.update(settings_in("special_tokens_map.json", false));
  if (const auto chat = causal ? files.find("chat_template.jinja") : std::nullopt) {
    settings["chat_template"] = MappedFile(*chat, Fault::invalid_data).text();
  }
  description.processor = settings.dump(-1, ' ', false, Json::error_handler_t::replace);
  const MappedFile text(*file, Fault::invalid_data);
  description.tokenizer =
      only_words ? tokenizer_json_from_vocab(text.text(), description.processor, files.where())
                 : with_settings(std::string(text.text()), tokenizer_settings(description));
}

void read_chat_settings(const ModelDescription& description, PretrainedInput& input) {
  const Config settings = tokenizer_settings(description);
  input.causal = true;
  input.chat_template = chat_template_in(settings);
  const bool llama = description.read_config().text("model_type", "") == "llama";
  input.special_tokens = {{"eos_token", llama ? "</s>" : "<|endoftext|>"}};
  for (const char* key : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
    if (settings.has(key)) input.special_tokens[key] = token_in(settings, key);
  }
}

bool gives_token_types(const ModelDescription& description) {
  const Config settings = tokenizer_settings(description);
  if (!settings.has("model_input_names")) return !is_generic(settings);
  const Json& names = settings.json().at("model_input_names");
  return std::ranges::any_of(names, [](const Json& name) { return name == "token_type_ids"; });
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
      {"pad_token", {"[PAD]", "<pad>"}},       {"unk_token", {"[UNK]", "<unk>"}},
      {"cls_token", {"[CLS]", "<s>"}},         {"sep_token", {"[SEP]", "</s>"}},
      {"mask_token", {"[MASK]", "<mask>"}},    {"bos_token", {"<s>"}},
      {"eos_token", {"</s>", "<|endoftext|>"}}};
  const Config settings = tokenizer_settings(description);
  for (const auto& [key, usual] : specials) {
    std::string token = token_in(settings, key);
    for (const char* one : usual) {
      if (token.empty() && tokenizer.id_of(one)) token = one;
    }
    if (tokenizer.id_of(token)) json[key] = token;
  }
  if (const std::string chat = chat_template_in(settings); !chat.empty())
    json["chat_template"] = chat;
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace gpurun
