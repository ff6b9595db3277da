#include "trainer/data/tokenizers/subword/post_processor.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "common/core/error.h"

namespace gpurun::subword {
namespace {

/// How much of each of two texts stays. An odd id goes to the longer, or else to the second.
std::array<std::size_t, 2> longest_first(std::size_t first, std::size_t second, std::size_t room) {
  const std::size_t shorter = std::min({first, second, room / 2});
  const std::size_t longer = std::min(std::max(first, second), room - shorter);
  return first > second ? std::array{longer, shorter} : std::array{shorter, longer};
}

}  // namespace

PostProcessor::PostProcessor(const Setting& setting, TokenId id_count)
    : id_count_(id_count), where_(setting.where()) {
  int layouts = 0;
  for (const Setting& step : setting.steps("processors")) {
    const std::string_view type = step["type"].text();
    if (type == "ByteLevel") {  // It changes only offsets.
      step.allow({"add_prefix_space", "trim_offsets", "use_regex"});
      continue;
    }
    if (type == "TemplateProcessing") {
      step.allow({"single", "pair", "special_tokens"});
      single_ = read_template(step["single"], step["special_tokens"], 1);
      pair_ = read_template(step["pair"], step["special_tokens"], 2);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      read_bert(step, type == "RobertaProcessing");
    } else {
      step.refuse_type("post-processor");
    }
    if (++layouts > 1) refuse_unbuilt(step.where(), "a second post-processor that adds tokens");
  }
}

TokenId PostProcessor::read_id(const Setting& setting) const {
  const TokenId id = setting.count();
  if (id >= id_count_) setting.refuse(fmt::format("the vocabulary lacks the id {}", id));
  return id;
}

void PostProcessor::read_bert(const Setting& step, bool roberta) {
  step.allow({"sep", "cls", "trim_offsets", "add_prefix_space"});
  const Item start{.id = read_id(step["cls"].pair().second)};
  const Item end{.id = read_id(step["sep"].pair().second)};
  single_ = {start, {.text = 0}, end};
  if (roberta) {
    pair_ = {start, {.text = 0}, end, end, {.text = 1}, end};
  } else {
    pair_ = {start, {.text = 0}, end, {.text = 1, .type_id = 1}, {.id = end.id, .type_id = 1}};
  }
}

PostProcessor::Layout PostProcessor::read_template(const Setting& list,
                                                   const Setting& special_tokens, int texts) const {
  constexpr std::size_t kMostItems = 256;
  Layout layout;
  std::string names;
  const std::vector<Setting> items = list.items();
  for (const Setting& item : items) {
    if (const Setting text = item["Sequence"]; !text.is_null()) {
      const std::string_view name = text["id"].character();
      names += name;
      layout.push_back({.text = name == "A" ? 0 : 1, .type_id = text["type_id"].count()});
    } else {
      const Setting token = item["SpecialToken"];
      for (const Setting& id : special_tokens[token["id"].text()]["ids"].items()) {
        layout.push_back({.id = read_id(id), .type_id = token["type_id"].count()});
      }
    }
    if (std::max(items.size(), layout.size()) > kMostItems) {
      list.refuse(fmt::format("it has more than {} tokens", kMostItems));
    }
  }
  if (texts == 1 ? names != "A" : names != "AB" && names != "BA") {
    refuse_unbuilt(list.where(), "a template that does not hold each text once");
  }
  return layout;
}

std::size_t PostProcessor::room(std::size_t texts, const EncodeOptions& options) const {
  const std::size_t length = options.max_length.value_or(std::numeric_limits<std::size_t>::max());
  const std::size_t added =
      options.add_special_tokens ? (texts == 1 ? single_ : pair_).size() - texts : 0;
  if (length < added) {
    throw Error(
        {.fault = Fault::invalid_job,
         .where = where_,
         .cause = fmt::format("a length of {} does not hold the {} special tokens", length, added),
         .remedy = fmt::format("use a length of more than {}", added)});
  }
  return length - added;
}

EncodedText PostProcessor::lay_out(std::span<const std::vector<TokenId>> texts,
                                   const EncodeOptions& options) const {
  const bool pair = texts.size() == 2;
  const Layout& layout = pair ? pair_ : single_;
  const std::array kept =
      longest_first(texts[0].size(), pair ? texts[1].size() : 0, room(texts.size(), options));
  EncodedText result{.cut = kept[0] < texts[0].size() || (pair && kept[1] < texts[1].size())};
  result.ids.reserve(kept[0] + kept[1] + layout.size());
  result.type_ids.reserve(result.ids.capacity());
  for (const Item& item : layout) {
    if (item.text >= 0) {
      const auto start = texts[item.text].begin();
      result.ids.insert(result.ids.end(), start, start + kept[item.text]);
    } else if (options.add_special_tokens) {
      result.ids.push_back(item.id);
    }
    result.type_ids.resize(result.ids.size(), item.type_id);
  }
  return result;
}

}  // namespace gpurun::subword
