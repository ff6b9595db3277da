#include "common/schema/type_doc.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/schema/emit.h"
#include "common/text/formatting.h"

namespace gpurun::schema {
namespace {

void append(std::string& list, const std::string& item) {
  list += list.empty() ? item : ", " + item;
}

struct Table {
  std::string heading;
  std::string rows;
};

/// Adds a row for each key and each key below it to `tables[table]`.
void add_rows(const std::vector<KeyDoc>& keys, const std::string& prefix, std::size_t table,
              std::vector<Table>& tables) {
  for (const KeyDoc& key : keys) {
    const TypeDoc& value = key.value;
    const bool own_table = !value.heading.empty();
    if (!own_table || table > 0) {
      tables[table].rows +=
          fmt::format("| `{}{}` | {} | {} | {} |\n", prefix, key.name, value.expects,
                      key.default_value.empty() ? "required" : key.default_value, key.help);
    }
    if (own_table) {
      tables.push_back({.heading = value.heading});
      add_rows(value.keys, "", tables.size() - 1, tables);
    } else {
      add_rows(value.keys, prefix + key.name + ".", table, tables);
    }
  }
}

}  // namespace

std::string list_words(const std::vector<std::string>& words) {
  std::vector<std::string> quoted = words;
  for (std::string& word : quoted) word = fmt::format("`{}`", word);
  return and_list(quoted, " or ");
}

TypeDoc doc_of_words(const std::vector<std::string>& words) {
  return {.expects = list_words(words),
          .schema = fmt::format(R"("enum": [{}])", joined(words, ", ", quote)),
          .words = words};
}

TypeDoc doc_of_either(const TypeDoc& first, const TypeDoc& second) {
  TypeDoc both = second;
  both.words.insert(both.words.begin(), first.words.begin(), first.words.end());
  both.keys.insert(both.keys.begin(), first.keys.begin(), first.keys.end());
  if (both.remedy.empty()) both.remedy = first.remedy;
  const auto only_words = [](const TypeDoc& one) { return one.expects == list_words(one.words); };
  both.expects = only_words(first) && only_words(second)
                     ? list_words(both.words)
                     : fmt::format("{}, or {}", first.expects, second.expects);
  both.schema = fmt::format(R"("anyOf": [{{{}}}, {{{}}}])", first.schema, second.schema);
  return both;
}

std::string schema_of_keys(const std::vector<KeyDoc>& keys) {
  std::string properties;
  for (const KeyDoc& key : keys) {
    const std::string help = key.default_value.empty()
                                 ? key.help
                                 : fmt::format("{} Default: {}.", key.help, key.default_value);
    append(properties,
           fmt::format(R"({}: {{"description": {}, {}}})", quote(key.name),
                       quote(key.value.keys.empty() ? help : key.help), key.value.schema));
  }
  return fmt::format(R"("additionalProperties": false, "properties": {{{}}})", properties);
}

TypeDoc doc_of_section(std::vector<KeyDoc> keys, const std::string& shorthand) {
  std::string required;
  for (const KeyDoc& key : keys) {
    if (key.default_value.empty()) append(required, quote(key.name));
  }
  TypeDoc doc{.expects = keys.empty() ? "without options" : "a map", .shorthand = shorthand};
  if (keys.empty()) doc.remedy = "write its name alone";
  doc.schema = required.empty() ? std::string(R"("type": ["object", "null"], )")
                                : fmt::format(R"("type": "object", "required": [{}], )", required);
  doc.schema += schema_of_keys(keys);
  if (const auto key = std::ranges::find(keys, shorthand, &KeyDoc::name); key != keys.end()) {
    doc.expects = fmt::format("its `{}`, or a map", shorthand);
    doc.schema = doc_of_either(key->value, doc).schema;
  }
  doc.keys = std::move(keys);
  return doc;
}

std::string reference_markdown(const TypeDoc& document) {
  std::vector<Table> tables = {{.heading = "Top level"}};
  add_rows(document.keys, "", 0, tables);
  std::string text;
  for (const Table& table : tables) {
    text += fmt::format("{}### {}\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n{}",
                        text.empty() ? "" : "\n", table.heading, table.rows);
  }
  return text;
}

}  // namespace gpurun::schema
