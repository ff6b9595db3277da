#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpurun::schema {

/// One value of a YAML document. Scalars stay text, since only a key's type can say what they mean.
struct Node {
  enum class Kind { null, scalar, list, map };

  Kind kind = Kind::null;
  std::string text;         ///< A scalar; or how a null was spelled, which is empty for a gap.
  bool quoted = false;      ///< A string, in JSON's terms.
  std::vector<Node> items;  ///< Of a list; or the values of a map in order, repeated keys included.
  std::string where;        ///< "job.yaml:3:11", or the `--set` argument.
  bool from_set = false;

  std::string key;  ///< Under which the map above holds this value.
  std::string key_where;
  /// This value stood in the place of the map above it until `--set` named a key below it. Only
  /// the schema knows which key it is short for.
  bool displaced = false;

  [[nodiscard]] static Node string(std::string content);
  /// A number, `true` or `false`.
  [[nodiscard]] static Node literal(std::string content);
  [[nodiscard]] static Node list(std::vector<Node> values = {});
  [[nodiscard]] static Node map();

  [[nodiscard]] bool is_list() const { return kind == Kind::list; }
  [[nodiscard]] bool is_map() const { return kind == Kind::map; }
  [[nodiscard]] bool is_null() const { return kind == Kind::null; }
  /// True also for `null`, which is a fine name for a column.
  [[nodiscard]] bool is_text() const { return kind == Kind::scalar || !text.empty(); }
  /// Whether this is `word`, in either case.
  [[nodiscard]] bool is_word(std::string_view word) const;

  /// The map's value for `name`, or null.
  [[nodiscard]] const Node* find(std::string_view name) const;
  Node& add(std::string name, Node value);
};

/// With ASCII letters in lower case.
[[nodiscard]] std::string lowercase(std::string_view text);

}  // namespace gpurun::schema
