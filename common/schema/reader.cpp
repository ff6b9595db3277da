#include "common/schema/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "common/schema/emit.h"
#include "common/schema/suggest.h"

namespace gpurun::schema {
namespace {

constexpr std::size_t kMostProblems = 100;

/// The user's text for a message: short, and without control characters.
std::string excerpt(std::string_view text) {
  std::size_t end = std::min<std::size_t>(text.size(), 60);
  while (end < text.size() && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) ++end;
  const std::string quoted = quote(text.substr(0, end));
  return fmt::format("`{}{}`", quoted.substr(1, quoted.size() - 2), end < text.size() ? "..." : "");
}

std::string describe(const Node& node) {
  if (node.is_map()) return "a map";
  if (node.is_list()) return fmt::format("a list of {}", node.items.size());
  return node.text.empty() ? "empty" : excerpt(node.text);
}

}  // namespace

void Reader::enter(std::string_view name, const Node& node, const TypeDoc& doc,
                   const Function<bool()>& read) {
  const std::string outer = std::exchange(key_, key(name));
  // A block's own place is that of its first line, which lies below its key.
  places_[key_] = node.is_text() || node.key_where.empty() ? node.where : node.key_where;
  if (node.is_map()) report_repeats(node);
  if (!read()) report_mismatch(node, doc);
  key_ = outer;
}

bool Reader::read_keys(const Node& node, const TypeDoc& doc,
                       const Function<bool(std::size_t, const Node&)>& read) {
  std::set<std::string> accounted_for;
  const auto read_key = [&](const std::string& name, const Node& value) {
    const auto found = std::ranges::find(doc.keys, name, &KeyDoc::name);
    if (found == doc.keys.end()) {
      accounted_for.insert(report_unknown("key", name, value.key_where, doc));
      return;
    }
    accounted_for.insert(name);
    const auto index = static_cast<std::size_t>(found - doc.keys.begin());
    enter(name, value, found->value, [&] { return read(index, value); });
  };
  if (node.is_map()) {
    for (const Node& item : node.items) {
      if (!item.displaced) {
        read_key(item.key, item);
      } else if (!doc.shorthand.empty() && node.find(doc.shorthand) == nullptr) {
        read_key(doc.shorthand, item);
      } else if (!doc.heading.empty()) {
        report_mismatch(item, doc);  // A whole section is a map, whatever `--set` adds to it.
      }
    }
  } else if (!node.is_null()) {
    if (doc.shorthand.empty()) return false;
    read_key(doc.shorthand, node);
  }
  for (const KeyDoc& wanted : doc.keys) {
    if (!wanted.default_value.empty() || accounted_for.contains(wanted.name)) continue;
    report(place(), fmt::format("`{}` is missing", key(wanted.name)),
           fmt::format("add `{}`: {}{}", wanted.name, lowercase(wanted.help.substr(0, 1)),
                       wanted.help.substr(1, wanted.help.size() - 2)));
  }
  return true;
}

void Reader::report(const Diagnosis& problem) {
  if (++problem_count_ <= kMostProblems) problems_.push_back(problem);
}

void Reader::report(const std::string& where, const std::string& cause, const std::string& remedy) {
  report(Diagnosis{Fault::invalid_job, where, cause, remedy});
}

std::string Reader::report_unknown(std::string_view noun, const std::string& name,
                                   const std::string& where, const TypeDoc& doc) {
  std::vector<std::string> names;
  std::string owner;
  for (const KeyDoc& known : doc.keys) {
    names.push_back(known.name);
    if (owner.empty() && std::ranges::count(known.value.keys, name, &KeyDoc::name) > 0) {
      owner = known.name;
    }
  }
  std::string nearest = nearest_name(name, names);
  std::string remedy = names.empty() ? "remove it" : "use " + list_words(names);
  if (!nearest.empty()) remedy = fmt::format("did you mean `{}`?", nearest);
  if (!owner.empty()) remedy = fmt::format("it belongs under `{}`", key(owner));
  if (name.find(':') != std::string::npos) remedy = "put a space after the colon";
  report(where,
         fmt::format("unknown {} {}{}", noun, excerpt(name),
                     key_.empty() ? "" : fmt::format(" in `{}`", key_)),
         remedy);
  return nearest;
}

void Reader::report_repeats(const Node& map) {
  std::map<std::string_view, const Node*> seen;
  for (const Node& item : map.items) {
    if (item.displaced) continue;
    const auto [first, is_new] = seen.emplace(item.key, &item);
    if (is_new) continue;
    report(item.key_where,
           fmt::format("{} is repeated; it is also at {}", excerpt(key(item.key)),
                       first->second->key_where),
           "keep one of the two");
  }
}

void Reader::report_mismatch(const Node& node, const TypeDoc& doc) {
  std::string remedy = doc.remedy;
  if (const std::string word = nearest_name(node.text, doc.words); !word.empty()) {
    remedy = fmt::format("did you mean `{}`?", word);
  } else if (node.is_null() && !node.is_text()) {
    remedy = "give a value, in quotes if it starts with #, or remove this";
  } else if (remedy.empty()) {
    remedy = doc.keys.empty() ? "change the value"
                              : fmt::format("indent its keys below it, each as in `{}: VALUE`",
                                            doc.keys.front().name);
  }
  report(node.where,
         fmt::format("{} must be {}; it is {}", key_.empty() ? "the text" : excerpt(key_),
                     doc.expects, describe(node)),
         remedy);
}

void Reader::finish() const {
  if (problems_.empty()) return;
  std::vector<Diagnosis> problems = problems_;
  if (problem_count_ > problems.size()) {
    problems.push_back({.fault = Fault::invalid_job,
                        .cause = fmt::format("and {} more", problem_count_ - problems.size())});
  }
  throw Error(std::move(problems));
}

std::string Reader::key(std::string_view name) const {
  return fmt::format("{}{}{}", key_, key_.empty() || name.empty() ? "" : ".", name);
}

std::string Reader::place(std::string_view name) const {
  const auto found = places_.find(given(name) ? key(name) : key_);
  return found == places_.end() ? "" : found->second;
}

}  // namespace gpurun::schema
