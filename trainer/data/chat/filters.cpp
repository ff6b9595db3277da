#include "trainer/data/chat/builtins.h"

namespace gpurun::jinja {
namespace {

/// The call of the filter or test that argument `at` names, with the arguments after it.
Call inner_call(const Call& call, std::size_t at) {
  return {call.positional[at].as_text().bytes(),
          {call.positional.begin() + at + 1, call.positional.end()},
          call.named};
}

/// Follows a path such as "function.name".
Value at_path(Value value, const Value& path, Budget& budget) {
  if (path.is_number()) return subscript(value, path, budget);
  const Value names = call_method(string(path.as_text()), {"split", {string(".")}}, budget);
  for (const Value& name : names.items->values) {
    // Jinja takes digits for an index, and those of other scripts too.
    const std::string_view bytes = name.text->bytes();
    if (bytes.empty() || bytes[0] <= '9' || bytes[0] > 'z') unsupported("this path of attributes");
    value = subscript(value, name, budget);
  }
  return value;
}

/// `select` and `map` take whatever is false for empty.
Value listed_if_true(const Value& subject, Budget& budget) {
  Value list = listed(is_true(subject) ? subject : Value{});
  budget.spend(list.items->values.size() * kStep);
  return list;
}

Value selected(const Value& subject, const Call& call, Budget& budget) {
  const std::size_t paths = call.name.ends_with("attr") ? 1 : 0;
  call.takes(paths, kMaxShort);
  const Value list = listed_if_true(subject, budget);
  Items kept;
  for (const Value& item : list.items->values) {
    const Value tested = paths == 1 ? at_path(item, call.positional[0], budget) : item;
    const bool passes = call.positional.size() == paths
                            ? is_true(tested)
                            : passes_test(tested, inner_call(call, paths), budget);
    if (passes == call.name.starts_with("select")) kept.add(item);
  }
  return collection(Kind::iterator, std::move(kept));
}

Value mapped(const Value& subject, const Call& call, Budget& budget) {
  const Value* path = call.positional.empty() ? call.bind({"attribute"})[0] : nullptr;
  if (path == nullptr) call.takes(1, 4);
  const Value list = listed_if_true(subject, budget);
  Items results;
  for (const Value& item : list.items->values) {
    results.add(path != nullptr ? at_path(item, *path, budget)
                                : apply_filter(item, inner_call(call, 0), budget));
  }
  return collection(Kind::iterator, std::move(results));
}

Value join_filter(const Value& subject, const Call& call, Budget& budget) {
  const std::vector<const Value*> given = call.bind({"d", "attribute"});
  const Value list = listed(subject);
  Items texts;
  for (const Value& item : list.items->values) {
    texts.add(string(printed(given[1] != nullptr ? at_path(item, *given[1], budget) : item)));
  }
  return call_method(string(given[0] != nullptr ? printed(*given[0]) : Text()),
                     {"join", {collection(Kind::list, std::move(texts))}}, budget);
}

Value or_default(const Value& subject, const Call& call) {
  const std::vector<const Value*> given = call.bind({"default_value", "boolean"});
  const bool if_false = given[1] != nullptr && is_true(*given[1]);
  if (subject.kind != Kind::undefined && (!if_false || is_true(subject))) return subject;
  return given[0] != nullptr ? *given[0] : string("");
}

Value plain_filter(const Value& subject, const Call& call, Budget& budget) {
  const std::string_view name = call.name;
  if (!is_among(name,
                "length count first last list reverse items string upper lower capitalize title")) {
    unsupported("the filter '" + std::string(name.substr(0, kMaxShort)) + "'");
  }
  call.takes(0, 0);
  if (name == "length" || name == "count") return integer(length(subject));
  if (name == "string") return string(printed(subject));
  if (name == "items") {
    return collection(Kind::iterator, subject.kind == Kind::undefined ? Items() : pairs(subject));
  }
  if (is_among(name, "upper lower capitalize title")) {
    return string(recased(printed(subject), name, true));
  }
  if (name == "last" && subject.kind == Kind::iterator) unsupported("'last' of an iterator");
  const bool stays_text = subject.kind == Kind::string && name != "list";
  Value list = stays_text ? subject : listed(subject);
  if (name == "list") return list;
  if (name != "reverse") return subscript(list, integer(name == "first" ? 0 : -1), budget);
  list = slice(list, none(), none(), integer(-1), budget);
  // Jinja makes a list of what Python cannot read backwards.
  if (!stays_text && subject.kind != Kind::iterator) list.kind = Kind::iterator;
  return list;
}

Value any_filter(const Value& subject, const Call& call, Budget& budget) {
  if (call.name == "trim") {
    return call_method(string(printed(subject)), {"strip", call.positional, call.named}, budget);
  }
  if (call.name == "replace") return call_method(string(printed(subject)), call, budget);
  if (call.name == "tojson") return string(to_json(subject, call));
  if (call.name == "join") return join_filter(subject, call, budget);
  if (call.name == "map") return mapped(subject, call, budget);
  if (is_among(call.name, "select reject selectattr rejectattr")) {
    return selected(subject, call, budget);
  }
  return plain_filter(subject, call, budget);
}

}  // namespace

Value apply_filter(const Value& subject, const Call& call, Budget& budget) {
  if (call.name == "default" || call.name == "d") return or_default(subject, call);
  // Templates ask these of all the messages, once for each message.
  if (subject.is_list() && is_among(call.name, "length count first last")) {
    return plain_filter(subject, call, budget);
  }
  budget.spend(subject.weight());
  Value result = any_filter(subject, call, budget);
  budget.spend(result.weight());
  return result;
}

}  // namespace gpurun::jinja
