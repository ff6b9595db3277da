#pragma once

#include <string>
#include <vector>

namespace gpurun::schema {

struct KeyManual;

/// What can be said about a type without having a value of it: the matter of error messages, the
/// JSON Schema and the reference page.
struct Manual {
  std::string expects;             ///< Completes "must be ...".
  std::string schema;              ///< The members of a JSON Schema object, without its braces.
  std::string remedy;              ///< For a value that does not fit and is close to no word.
  std::vector<std::string> words;  ///< The fixed words among the values.
  std::vector<KeyManual> keys;     ///< Of the value's form as a map.
  std::string shorthand;           ///< The key that a value other than a map is short for.
  std::string heading;             ///< If given, the reference has a table apart for `keys`.
};

/// One key of a section.
struct KeyManual {
  std::string name;
  std::string help;
  std::string default_value;  ///< Markdown; empty if the key is required.
  Manual value;
};

/// "a, b or c", each in backticks.
[[nodiscard]] std::string list_words(const std::vector<std::string>& words);

[[nodiscard]] Manual manual_of_words(const std::vector<std::string>& words);
[[nodiscard]] Manual manual_of_either(const Manual& first, const Manual& second);
[[nodiscard]] Manual manual_of_section(std::vector<KeyManual> keys, const std::string& shorthand);

/// The members of the JSON Schema of a map with just these keys, required or not.
[[nodiscard]] std::string schema_of_keys(const std::vector<KeyManual>& keys);

/// A table of the document's plain keys, then one for each of its sections.
[[nodiscard]] std::string reference_markdown(const Manual& document);

}  // namespace gpurun::schema
