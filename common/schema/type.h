#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "common/schema/function.h"
#include "common/schema/node.h"
#include "common/schema/reader.h"
#include "common/schema/type_doc.h"

namespace gpurun::schema {

/// How a `T` is read from a job file, written to one, and described.
template <typename T>
struct Type {
  TypeDoc doc;
  /// False if the node is not of this type, which the caller reports. A list or map reports the
  /// problems of its own items, and returns true.
  Function<bool(const Node&, T&, Reader&)> read;
  /// A null node leaves the key out.
  Function<Node(const T&)> write;

  /// Reads `node` as the value of `name` below the reader's current key.
  void read_as(std::string_view name, const Node& node, T& value, Reader& reader) const {
    reader.enter(name, node, doc, [&] { return read(node, value, reader); });
  }
};

/// A parameter that takes any lambda, and leaves `T` to be deduced from the others.
template <typename T>
using Predicate = std::type_identity_t<Function<bool(const T&)>>;

/// The type of one member, as a type of the whole struct.
template <typename T, typename Member>
Type<T> member(Member T::*field, const Type<Member>& type) {
  return {type.doc,
          [field, read = type.read](const Node& node, T& whole, Reader& reader) {
            return read(node, whole.*field, reader);
          },
          [field, write = type.write](const T& whole) { return write(whole.*field); }};
}

/// One of a few words. Where two mean the same, the first is written.
template <typename T>
Type<T> choice(const std::vector<std::pair<std::string, T>>& choices) {
  std::vector<std::string> words;
  words.reserve(choices.size());
  for (const auto& one : choices) words.push_back(one.first);
  return {doc_of_words(words),
          [choices](const Node& node, T& value, Reader& /*reader*/) {
            for (const auto& [word, meaning] : choices) {
              if (!node.is_word(word)) continue;
              value = meaning;
              return true;
            }
            return false;
          },
          [choices](const T& value) {
            for (const auto& [word, meaning] : choices) {
              if (meaning == value) return Node::string(word);
            }
            return Node{};
          }};
}

/// A word such as `auto` or `none` that stands for `meaning`. JSON's `null` says the same.
template <typename T>
Type<T> keyword(const std::string& word, const T& meaning = {}) {
  TypeDoc doc = doc_of_words({word});
  doc.schema.insert(doc.schema.size() - 1, ", null");
  return {std::move(doc),
          [word, meaning](const Node& node, T& value, Reader& /*reader*/) {
            if (!node.is_word(word) && !(node.is_null() && node.is_text())) return false;
            value = meaning;
            return true;
          },
          [word](const T& /*value*/) { return Node::string(word); }};
}

/// `first` if the node fits it, else `second`. A value is written as `first` if `is_first` holds.
template <typename T>
Type<T> either(const Type<T>& first, const Type<T>& second, const Predicate<T>& is_first) {
  return {doc_of_either(first.doc, second.doc),
          [one = first.read, other = second.read](const Node& node, T& value, Reader& reader) {
            T trial = value;  // A reading that fails may have changed it.
            if (!one(node, trial, reader)) return other(node, value, reader);
            value = std::move(trial);
            return true;
          },
          [one = first.write, other = second.write, is_first](const T& value) {
            return is_first(value) ? one(value) : other(value);
          }};
}

/// `type`, or `word` for an empty optional.
template <typename T>
Type<std::optional<T>> word_or(const std::string& word, const Type<T>& type) {
  using Optional = std::optional<T>;
  const Type<Optional> present{
      type.doc,
      [read = type.read](const Node& node, Optional& value, Reader& reader) {
        return read(node, value.emplace(T{}), reader);
      },
      [write = type.write](const Optional& value) { return value ? write(*value) : Node{}; }};
  return either(keyword<Optional>(word), present, std::logical_not<>());
}

/// `type` with a `check` of the whole value, which runs if reading it gave no problem. The check
/// answers as `Type::read` does.
template <typename T>
Type<T> checked(Type<T> type, const decltype(Type<T>::read)& check) {
  type.read = [read = type.read, check](const Node& node, T& value, Reader& reader) {
    const std::size_t earlier = reader.problem_count();
    return read(node, value, reader) &&
           (reader.problem_count() > earlier || check(node, value, reader));
  };
  return type;
}

/// `type`, left out of a written job while it has the value `T{}`.
template <typename T>
Type<T> unless_empty(Type<T> type) {
  type.write = [write = type.write](const T& value) {
    return value == T{} ? Node{} : write(value);
  };
  return type;
}

/// A list. `expects` describes it.
template <typename T>
Type<std::vector<T>> list_of(const Type<T>& item, const std::string& expects) {
  return {{.expects = expects,
           .schema = R"("type": "array", "items": {)" + item.doc.schema + "}",
           .remedy = "write it as [a, b], or start each item's line with `- `"},
          [item](const Node& node, std::vector<T>& values, Reader& reader) {
            if (!node.is_list()) return false;
            values.assign(node.items.size(), T{});
            for (std::size_t i = 0; i < values.size(); ++i) {
              item.read_as(std::to_string(i), node.items[i], values[i], reader);
            }
            return true;
          },
          [write = item.write](const std::vector<T>& values) {
            Node list = Node::list();
            for (const T& value : values) list.items.push_back(write(value));
            return list;
          }};
}

/// A list, which needs no brackets if it has one item.
template <typename T>
Type<std::vector<T>> one_or_more(const Type<T>& item) {
  const Type<std::vector<T>> one{
      item.doc,
      [read = item.read](const Node& node, std::vector<T>& values, Reader& reader) {
        values.resize(1);
        return read(node, values.front(), reader);
      },
      [write = item.write](const std::vector<T>& values) { return write(values.front()); }};
  return either(one, list_of(item, "a list of them"),
                [](const std::vector<T>& values) { return values.size() == 1; });
}

/// A map whose keys are the user's own. `expects` describes it.
template <typename T>
Type<std::map<std::string, T>> map_of(const Type<T>& item, const std::string& expects) {
  return {
      {.expects = expects,
       .schema = R"("type": ["object", "null"], "additionalProperties": {)" + item.doc.schema + "}",
       .remedy = "write it as {name: value}"},
      [item](const Node& node, std::map<std::string, T>& values, Reader& reader) {
        for (const Node& entry : node.items) {
          if (!node.is_map() || entry.displaced) continue;
          item.read_as(entry.key, entry, values[entry.key], reader);
        }
        return node.is_map() || node.is_null();
      },
      [write = item.write](const std::map<std::string, T>& values) {
        Node map = Node::map();
        for (const auto& [name, value] : values) map.add(name, write(value));
        return map;
      }};
}

}  // namespace gpurun::schema
