#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/schema/emit.h"
#include "common/schema/type.h"

namespace gpurun::schema {

/// Declares the keys of a map, each bound to a member of `T`. A key's default is that member's
/// initial value. `required`, `by_default`, `shorthand` and `only` qualify the key before them.
template <typename T>
class Section {
 public:
  using Check = std::function<void(T&, Reader&)>;

  /// `help` is one sentence or two, with a full stop.
  template <typename Member>
  Section& key(const std::string& name, Member T::*field, const Type<Member>& type,
               const std::string& help) {
    return key(name, member(field, type), help);
  }
  /// A key that sets several members.
  Section& key(const std::string& name, const Type<T>& type, const std::string& help) {
    const Node initial = type.write(T{});
    const bool bare = initial.is_text() && !initial.text.empty();
    const std::string shown = "`" + (bare ? initial.text : to_flow_yaml(initial)) + "`";
    manuals_.push_back({name, help, shown, type.manual});
    keys_.push_back({name, type.read, type.write});
    return *this;
  }

  Section& required() { return by_default(""); }
  /// Describes a default that a `check` fills in.
  Section& by_default(const std::string& description) {
    manuals_.back().default_value = description;
    return *this;
  }
  /// The section may be given as this key's value alone.
  Section& shorthand() {
    shorthand_ = keys_.back().name;
    return *this;
  }
  /// The key is refused, and not written, unless `applies`. `scope` completes "only for ...".
  Section& only(const std::string& scope, const Predicate<T>& applies) {
    keys_.back().scope = scope;
    keys_.back().applies = applies;
    manuals_.back().help += " Only for " + scope + ".";
    return *this;
  }
  /// A rule across keys. It runs after them, unless one of them was refused.
  Section& check(const Check& rule) {
    checks_.push_back(rule);
    return *this;
  }

  /// With a `heading`, the section has a table of its own in the reference.
  [[nodiscard]] Type<T> type(const std::string& heading = "") const {
    const auto self = std::make_shared<const Section>(*this);
    Manual manual = manual_of_section(manuals_, shorthand_);
    manual.heading = heading;
    return {manual,
            [self, shared = std::make_shared<const Manual>(manual)](const Node& node, T& value,
                                                                    Reader& reader) {
              return self->read(node, *shared, value, reader);
            },
            [self](const T& value) { return self->write(value); }};
  }

 private:
  struct Key {
    std::string name;
    std::function<bool(const Node&, T&, Reader&)> read;
    std::function<Node(const T&)> write;
    Predicate<T> applies;
    std::string scope;
  };

  bool read(const Node& node, const Manual& manual, T& value, Reader& reader) const {
    const std::size_t earlier = reader.problem_count();
    const bool fits = reader.read_keys(node, manual, [&](std::size_t index, const Node& item) {
      return keys_[index].read(item, value, reader);
    });
    if (!fits || reader.problem_count() > earlier) return fits;
    for (const Key& one : keys_) {
      if (!one.applies || one.applies(value) || !reader.given(one.name)) continue;
      reader.report(reader.place(one.name),
                    "`" + reader.key(one.name) + "` is only for " + one.scope,
                    "remove it, since it would have no effect here");
    }
    if (reader.problem_count() > earlier) return true;
    for (const Check& rule : checks_) rule(value, reader);
    return true;
  }

  [[nodiscard]] Node write(const T& value) const {
    Node map = Node::map();
    for (const Key& one : keys_) {
      if (one.applies && !one.applies(value)) continue;
      if (Node item = one.write(value); !item.is_null()) map.add(one.name, std::move(item));
    }
    return map;
  }

  std::vector<KeyManual> manuals_;
  std::vector<Key> keys_;
  std::vector<Check> checks_;
  std::string shorthand_;
};

}  // namespace gpurun::schema
