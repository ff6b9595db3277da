#pragma once

#include <string>
#include <vector>

#include "common/schema/emit.h"
#include "common/schema/type.h"

namespace gpurun::schema {

/// All of a `Section` that can be compiled once for every `T`. Each `void*` points to the `T`.
struct UntypedSection {
  struct Key {
    Function<bool(const Node&, void*, Reader&)> read;
    Function<Node(const void*)> write;
    Function<bool(const void*)> applies;
    std::string scope;
  };

  /// `initial` is the key's value in a `T{}`.
  void add(const std::string& name, const TypeDoc& value, const std::string& help,
           const Node& initial, const Key& key);
  [[nodiscard]] TypeDoc describe(const std::string& heading) const;
  bool read(const Node& node, const TypeDoc& doc, void* value, Reader& reader) const;
  [[nodiscard]] Node write(const void* value) const;

  std::vector<KeyDoc> docs;
  std::vector<Key> keys;  ///< In the same order.
  std::vector<Function<void(void*, Reader&)>> checks;
  std::string shorthand;
};

/// Declares the keys of a map, each bound to a member of `T`. A key's default is that member's
/// initial value. `required`, `by_default`, `shorthand` and `only` qualify the key before them.
template <typename T>
class Section {
 public:
  /// `help` is one sentence or two, with a full stop.
  template <typename Member>
  Section& key(const std::string& name, Member T::*field, const Type<Member>& type,
               const std::string& help) {
    return key(name, member(field, type), help);
  }
  /// A key that sets several members.
  Section& key(const std::string& name, const Type<T>& type, const std::string& help) {
    untyped_.add(
        name, type.doc, help, type.write(T{}),
        {[read = type.read](const Node& node, void* value, Reader& reader) {
           return read(node, *static_cast<T*>(value), reader);
         },
         [write = type.write](const void* value) { return write(*static_cast<const T*>(value)); }});
    return *this;
  }

  Section& required() { return by_default(""); }
  /// Describes a default that a `check` fills in.
  Section& by_default(const std::string& description) {
    untyped_.docs.back().default_value = description;
    return *this;
  }
  /// The section may be given as this key's value alone.
  Section& shorthand() {
    untyped_.shorthand = untyped_.docs.back().name;
    return *this;
  }
  /// The key is refused, and not written, unless `applies`. `scope` completes "only for ...".
  Section& only(const std::string& scope, const Predicate<T>& applies) {
    untyped_.keys.back().scope = scope;
    untyped_.keys.back().applies = [applies](const void* value) {
      return applies(*static_cast<const T*>(value));
    };
    untyped_.docs.back().help += " Only for " + scope + ".";
    return *this;
  }
  /// A rule across keys. It runs after them, unless one of them was refused.
  Section& check(const Function<void(T&, Reader&)>& rule) {
    untyped_.checks.emplace_back(
        [rule](void* value, Reader& reader) { rule(*static_cast<T*>(value), reader); });
    return *this;
  }

  /// With a `heading`, the section has a table of its own in the reference.
  [[nodiscard]] Type<T> type(const std::string& heading = "") const {
    const TypeDoc doc = untyped_.describe(heading);
    return {doc,
            [all = untyped_, doc](const Node& node, T& value, Reader& reader) {
              return all.read(node, doc, &value, reader);
            },
            [all = untyped_](const T& value) { return all.write(&value); }};
  }

 private:
  UntypedSection untyped_;
};

}  // namespace gpurun::schema
