#pragma once

#include <string>
#include <vector>

namespace gpurun::schema {

struct KeyDoc;

/// What can be said about a type without having a value of it: the matter of error messages, the
/// JSON Schema and the reference page.
struct TypeDoc {
  std::string expects;             ///< Completes "must be ...".
  std::string schema;              ///< The members of a JSON Schema object, without its braces.
  std::string remedy;              ///< For a value that does not fit and is close to no word.
  std::vector<std::string> words;  ///< The fixed words among the values.
  std::vector<KeyDoc> keys;        ///< Of the value's form as a map.
  std::string shorthand;           ///< The key that a value other than a map is short for.
  std::string heading;             ///< If given, the reference has a table apart for `keys`.
};

/// One key of a section.
struct KeyDoc {
  std::string name;
  std::string help;
  std::string default_value;  ///< Markdown; empty if the key is required.
  TypeDoc value;
};

/// "a, b or c", each in backticks.
[[nodiscard]] std::string list_words(const std::vector<std::string>& words);

[[nodiscard]] TypeDoc doc_of_words(const std::vector<std::string>& words);
[[nodiscard]] TypeDoc doc_of_either(const TypeDoc& first, const TypeDoc& second);
[[nodiscard]] TypeDoc doc_of_section(std::vector<KeyDoc> keys, const std::string& shorthand);

/// The members of the JSON Schema of a map with just these keys, required or not.
[[nodiscard]] std::string schema_of_keys(const std::vector<KeyDoc>& keys);

/// A table of the document's plain keys, then one for each of its sections.
[[nodiscard]] std::string reference_markdown(const TypeDoc& document);

}  // namespace gpurun::schema
