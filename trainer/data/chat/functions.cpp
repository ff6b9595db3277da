// The arguments of a call, and the functions that transformers gives a template.
#include <algorithm>

#include "trainer/data/chat/builtins.h"

namespace gpurun::jinja {
namespace {

Value range_of(const Call& call) {
  call.takes(1, 3);
  const std::vector<Value>& given = call.positional;
  const std::int64_t stop = given[given.size() == 1 ? 0 : 1].as_integer();
  const std::int64_t step = given.size() == 3 ? given[2].as_integer() : 1;
  if (step == 0) throw Refusal("a range has a step of 0");
  Items items;
  for (std::int64_t at = given.size() == 1 ? 0 : given[0].as_integer();
       step > 0 ? at < stop : at > stop;) {
    items.add(integer(at));
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return collection(Kind::view, std::move(items));
}

}  // namespace

std::vector<const Value*> Call::bind(const std::vector<std::string>& parameters) const {
  if (positional.size() > parameters.size()) takes(0, parameters.size());
  std::vector<const Value*> bound(parameters.size());
  for (std::size_t i = 0; i < positional.size(); ++i) bound[i] = &positional[i];
  for (std::size_t i = 0; i < named.keys.size(); ++i) {
    const std::string key(named.keys[i].text->bytes());
    const std::size_t at = std::ranges::find(parameters, key) - parameters.begin();
    if (at == bound.size() || bound[at] != nullptr) {
      unsupported("the argument '" + key + "' of '" + std::string(name) + "'");
    }
    bound[at] = &named.values[i];
  }
  return bound;
}

void Call::takes(std::size_t least, std::size_t most) const {
  if (positional.size() < least || positional.size() > most || !named.keys.empty()) {
    unsupported("'" + std::string(name) + "' with these arguments");
  }
}

std::size_t Call::weight() const {
  std::size_t sum = named.weight;
  for (const Value& value : positional) sum += value.weight();
  return sum;
}

Value call_function(const Call& call, Budget& budget) {
  if (call.name == "raise_exception") {
    call.takes(1, 1);
    throw Raised(std::string(printed(call.positional[0]).bytes()));
  }
  if (call.name == "range") {
    Value range = range_of(call);
    budget.spend(range.weight());
    return range;
  }
  if (!is_among(call.name, "namespace dict") || !call.positional.empty()) {
    unsupported("this call of '" + std::string(call.name) + "'");
  }
  if (call.name == "dict") return collection(Kind::mapping, call.named);
  for (const Value& key : call.named.keys) {
    if (key.text->bytes().starts_with('_')) unsupported("an attribute that starts with '_'");
  }
  return collection(Kind::name_space, call.named);
}

}  // namespace gpurun::jinja
