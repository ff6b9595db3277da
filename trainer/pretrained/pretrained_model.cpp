#include "trainer/pretrained/pretrained_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include <array>
#include "common/core/files.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "trainer/data/refuse.h"
#include "trainer/data/store/hash.h"
#include "trainer/pretrained/byte_tokenizer.h"
#include "trainer/pretrained/hub/model_files.h"
#include "trainer/pretrained/lora.h"
#include "trainer/pretrained/pretrained_network.h"
#include "trainer/pretrained/tokenizer_files.h"
#include "trainer/state/output_matching.h"

namespace gpurun {
namespace {

constexpr std::array kTokenizerFiles = {"tokenizer.json", "vocab.txt", "vocab.json",
                                        "tokenizer.model"};

std::string text_in(const std::filesystem::path& file) {
  return std::string(MappedFile(file, Fault::invalid_data).text());
}

std::string text_or_empty(const std::optional<std::filesystem::path>& file) {
  return file ? text_in(*file) : "";
}

hub::OnProgress download_progress(const PreparationContext& context) {
  if (!context.progressed) return {};
  return [&context](const hub::Progress& now) {
    const std::string activity =
        now.waiting_for.empty()
            ? fmt::format("downloading {} ({})", now.file, format_bytes(now.total))
            : fmt::format("of {}, waiting for {}", now.file, now.waiting_for);
    context.progressed({activity, now.done, std::max<std::int64_t>(now.total, 1)});
  };
}

/// transformers' `id2label`, or timm's `label_names`.
std::vector<std::string> labels_in(const Config& config) {
  const auto keys = {"id2label", "label_names", "labels"};
  const auto* key = std::ranges::find_if(keys, [&](const char* one) { return config.has(one); });
  if (key == keys.end()) return {};
  const Json& listed = config.json().at(*key);
  // An output that has no label keeps an empty name, which is no class's.
  std::vector<std::string> labels(listed.size());
  bool named = false;
  for (const auto& [id, label] : listed.items()) {
    const auto index = static_cast<std::size_t>(std::strtoull(id.c_str(), nullptr, 10));
    const std::string name = label.is_string() ? label.get<std::string>() : label.dump();
    if (index < labels.size()) labels[index] = name;
    named |= name != fmt::format("LABEL_{}", index);
  }
  return named ? labels : std::vector<std::string>{};
}

std::string without_head_settings(const Config& config) {
  Json json = config.json();
  for (const char* key : {"id2label", "label2id", "label_names", "labels", "label_descriptions",
                          "num_labels", "_num_labels", "problem_type"}) {
    json.erase(key);
  }
  return json.dump();
}

/// The names that a parameter has in published files: with or without the backbone's prefix, and as
/// the first BERTs named their norms.
std::vector<std::string> spellings_of(const std::string& name, const std::string& base) {
  std::vector<std::string> names = {name};
  if (name.ends_with("LayerNorm.weight"))
    names.push_back(name.substr(0, name.rfind('.')) + ".gamma");
  if (name.ends_with("LayerNorm.bias")) names.push_back(name.substr(0, name.rfind('.')) + ".beta");
  for (std::size_t i = names.size(); name.starts_with(base) && i-- > 0;)
    names.push_back(names[i].substr(base.size()));
  return names;
}

}  // namespace

PretrainedModel::PretrainedModel(const std::string& source, bool with_weights,
                                 const PreparationContext& context,
                                 const hub::Variables& variables) {
  ModelFiles files(source, download_progress(context), hub::settings_from_environment(variables));
  const std::filesystem::path file = files.get("config.json");
  const Config config(text_in(file), file.string());
  labels_ = labels_in(config);
  description_ = {.source = files.pinned(), .config = without_head_settings(config)};
  const PretrainedInput takes = pretrained_input(description_);
  const bool needs_only_config = takes.causal && (!with_weights || context.only_plans);
  if (needs_only_config && !files.is_of_hub() && takes.shape.vocabulary >= kByteTokens &&
      std::ranges::none_of(kTokenizerFiles, [&](const char* name) { return files.has(name); })) {
    use_byte_tokenizer(description_);
    notices_.push_back({"no_tokenizer", source + " has no tokenizer, so each byte is a token",
                        "save one in its folder"});
  } else if (takes.shape.packed) {
    fetch_tokenizer(files, description_, takes.causal);
  } else if (!config.has("architecture")) {
    description_.processor = text_or_empty(files.first_of({"preprocessor_config.json"}));
    if (description_.processor.empty()) {
      notices_.push_back({"no_image_processor",
                          source + " has no preprocessor_config.json, so images are prepared as is "
                                   "usual for its family",
                          "save its image processor in its folder"});
    }
  }
  const PretrainedInput input = pretrained_input(description_);
  Shape trial = input.shape;
  if (trial.packed) trial.width = 1;  // A table of positions would be made for nothing.
  static_cast<void>(
      make_pretrained_network(description_, trial, {.values = trial.count() + 1}, {.count = 1}));

  if (!with_weights) config.require("sinusoidal_pos_embds", "false");  // It says how they start.
  if (with_weights && needs_only_config && (files.is_of_hub() || !has_weights(files))) {
    notices_.push_back(
        {"weights_unread", "this plan goes by the model's config; a run also needs its weights"});
  } else {
    if (with_weights) weights_.emplace(files);
    for (const hub::Remark& remark : files.finish())
      notices_.push_back({"model_cache", remark.message, remark.remedy});
  }

  Hash hash;
  hash.add(config.json().dump());
  hash.add(input.shape.packed ? std::string(gives_token_types(description_) ? "types" : "")
                              : description_.processor);
  hash.add(with_weights);
  if (files.is_of_hub()) {
    hash.add(description_.source.substr(description_.source.rfind('@')));
  } else if (weights_) {
    hash.add(folder_digest_ = weights_->digest());
  }
  identity_ = hash.digest();
}

bool PretrainedModel::is_unchanged() const {
  if (folder_digest_.empty()) return true;
  ModelFiles files(description_.source);
  return PretrainedWeights(files).digest() == folder_digest_;
}

std::optional<TargetInfo> PretrainedModel::kept_outputs(std::int64_t stored) const {
  if (stored != target_.outputs() || (!labels_.empty() && std::ssize(labels_) != stored)) return {};
  TargetInfo earlier = target_;
  // A published head predicts its targets as they are, and not standardised.
  std::ranges::fill(earlier.mean, 0);
  std::ranges::fill(earlier.scale, 1);
  if (labels_.empty()) return earlier;
  (earlier.task == Task::regression ? earlier.names : earlier.classes) = labels_;
  if (std::ranges::count(match_outputs(earlier, target_), std::optional<std::size_t>()) > 0)
    return {};
  return earlier;
}

void PretrainedModel::match(const Network& network, const TargetInfo& target) {
  if (!weights_) return;
  target_ = target;
  const std::string base = backbone_prefix(description_);
  for (const Parameter& parameter : network.parameters) {
    if (parameter.role == Parameter::Role::constant) continue;
    const std::vector<std::string> names = spellings_of(parameter.name, base);
    const auto name = std::ranges::find_if(
        names, [&](const std::string& one) { return weights_->contains(one); });
    const bool optional = is_of_head(parameter.name) || is_adapter(parameter.name) ||
                          parameter.name.find(".pooler.") != std::string::npos ||
                          parameter.name.ends_with(".mask_token");
    if (name == names.end() && optional) {
      description_.fresh.push_back(parameter.name);
      continue;
    }
    const std::vector<std::int64_t>& shape =
        weights_->shape(name == names.end() ? parameter.name : *name);
    if (parameter.per_output && !shape.empty()) stored_target_ = kept_outputs(shape.front());
    if (is_of_head(parameter.name) &&
        (shape != parameter.shape || (parameter.per_output && !stored_target_))) {
      description_.fresh.push_back(parameter.name);
    } else if (shape == parameter.shape) {
      tensor_of_[parameter.name] = *name;
    } else {
      refuse_data(description_.source,
                  fmt::format("tensor {} has the shape [{}], and config.json makes it [{}]", *name,
                              fmt::join(shape, ", "), fmt::join(parameter.shape, ", ")),
                  "use weights and a config.json that were saved together");
    }
  }
  note_fresh_parts();
}

void PretrainedModel::note_fresh_parts() {
  std::vector<std::string> modules;
  for (const std::string& name : description_.fresh) {
    const std::string module = name.substr(0, name.rfind('.'));
    if (!name.ends_with(".mask_token") && !is_adapter(name) &&
        std::ranges::count(modules, module) == 0)
      modules.push_back(module);
  }
  if (target_.task == Task::language_model) return;
  if (modules.empty()) {
    notices_.push_back(
        {"head_kept", labels_.empty()
                          ? "the model's own head is kept, since it has as many outputs as the data"
                          : "the model's own head is kept, since its labels are the data's"});
    return;
  }
  std::string message =
      fmt::format("these start from random weights: {}", fmt::join(modules, ", "));
  if (!labels_.empty())
    message += fmt::format("; the model's own head is for {}", excerpts(labels_));
  notices_.push_back({"new_head", message});
}

void PretrainedModel::read(const Slice& slice, std::span<float> values) const {
  if (!weights_) return;  // A plan's trial of the devices can do with zeros.
  const auto read = [&, &name = tensor_of_.at(slice.parameter->name)](std::int64_t first,
                                                                      std::span<float> part) {
    weights_.value().read(name, first, part);
  };
  if (slice.parameter->per_output) {
    read_outputs(read, slice, stored_target_.value(), target_, /*log_link=*/false, values);
  } else {
    read(slice.first, values);
  }
}

}  // namespace gpurun
