#include "runner/cli/help/usage.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "common/schema/parse.h"
#include "common/text/formatting.h"
#include "runner/job/job.h"

namespace gpurun {
namespace {

using schema::Node;

/// The values of `name` in a JSON Schema and in each of its alternatives.
std::vector<const Node*> items_of(const Node& schema, std::string_view name) {
  std::vector<const Node*> items;
  if (const Node* own = schema.find(name)) {
    for (const Node& item : own->items) items.push_back(&item);
  }
  if (const Node* alternatives = schema.find("anyOf")) {
    for (const Node& alternative : alternatives->items) {
      std::ranges::copy(items_of(alternative, name), std::back_inserter(items));
    }
  }
  return items;
}

void collect_keys(const Node& schema, const std::string& prefix, std::vector<KeyUsage>& keys) {
  for (const Node* property : items_of(schema, "properties")) {
    KeyUsage key{.name = prefix + property->key};
    if (std::ranges::count(keys, key.name, &KeyUsage::name) > 0) continue;
    if (const Node* help = property->find("description")) key.help = help->text;
    for (const Node* word : items_of(*property, "enum")) {
      if (word->quoted) key.words.push_back(word->text);
    }
    if (const Node* type = property->find("type"); type && type->text == "boolean") {
      key.words = {"true", "false"};
    }
    keys.push_back(key);
    collect_keys(*property, key.name + ".", keys);
  }
}

}  // namespace

std::vector<KeyUsage> job_keys() {
  std::vector<KeyUsage> keys;
  collect_keys(schema::parse(job_json_schema(), {.name = "the JSON Schema"}), "", keys);
  return keys;
}

std::string completer_of(const OptionUsage& option, const Completers& shell) {
  if (!option.choices.empty())
    return fmt::format(fmt::runtime(shell.choices), joined(option.choices, " "));
  const bool is_argument = !option.names.front().starts_with('-');
  const std::string& value = is_argument ? option.names.front() : option.value;
  if (value == "JOB") return shell.jobs;
  if (value == "DIR" || value == "RUN") return shell.folders;
  if (value == "KEY=VALUE") return shell.keys;
  return is_argument || value == "FILE" ? shell.files : shell.nothing;
}

}  // namespace gpurun
