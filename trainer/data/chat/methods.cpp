// Python's methods of strings and mappings.
#include <algorithm>

#include "trainer/data/chat/builtins.h"

namespace gpurun::jinja {
namespace {

Text stripped(const Text& text, const Call& call) {
  call.takes(0, 1);
  const bool of_space = call.positional.empty() || call.positional[0].kind == Kind::none;
  const std::string_view set = of_space ? "" : call.positional[0].as_text().bytes();
  check_limit(set.size(), kMaxShort, "bytes to strip");
  const std::string_view bytes = text.bytes();
  const auto goes = [&](std::size_t from, std::size_t to) {
    const std::string_view character = bytes.substr(from, to - from);
    return of_space ? is_space(character) : set.find(character) != kNowhere;
  };
  std::size_t begin = 0;
  std::size_t end = bytes.size();
  while (call.name != "rstrip" && begin < end && goes(begin, character_end(bytes, begin))) {
    begin = character_end(bytes, begin);
  }
  while (call.name != "lstrip" && begin < end && goes(character_start(bytes, end), end)) {
    end = character_start(bytes, end);
  }
  return text.part(begin, end);
}

std::string_view separator_of(const Value& value, const Call& call) {
  if (value.as_text().size() == 0) {
    unsupported("'" + std::string(call.name) + "' at an empty string");
  }
  return value.text->bytes();
}

Text replaced(const Text& text, const Call& call, Budget& budget) {
  call.takes(2, 3);
  const std::string_view old = separator_of(call.positional[0], call);
  const std::vector<ChatPiece> fresh = call.positional[1].as_text().pieces();
  std::int64_t left = call.positional.size() == 3 ? call.positional[2].as_integer() : -1;
  Text result;
  std::size_t from = 0;
  for (; left != 0; left -= left > 0 ? 1 : 0) {
    const std::size_t at = find_text(text.bytes(), old, from);
    if (at == kNowhere) break;
    budget.spend(1 + fresh.size());
    result.append(text, from, at);
    from = at + old.size();
    // What stands in for a message's text is of that message: its words make no control token.
    int origin = ChatPiece::kOfTemplate;
    for (std::size_t i = at; i < from && origin == ChatPiece::kOfTemplate; ++i) {
      origin = text.origin_at(i);
    }
    for (const ChatPiece& piece : fresh) {
      result.append(piece.text, piece.message == ChatPiece::kOfTemplate ? origin : piece.message);
    }
  }
  result.append(text, from);
  return result;
}

Value split_text(const Text& text, const Call& call) {
  const std::vector<const Value*> given = call.bind({"sep", "maxsplit"});
  const std::int64_t most = given[1] != nullptr ? given[1]->as_integer() : -1;
  const std::string_view bytes = text.bytes();
  Items parts;
  const auto is_last = [&] { return std::ssize(parts.values) == most; };
  if (given[0] == nullptr || given[0]->kind == Kind::none) {
    for (std::size_t from = skip_space(bytes); from < bytes.size();) {
      std::size_t end = is_last() ? bytes.size() : from;
      while (end < bytes.size() && !is_space(bytes.substr(end))) end = character_end(bytes, end);
      parts.add(string(text.part(from, end)));
      from = skip_space(bytes, end);
    }
  } else {
    const std::string_view separator = separator_of(*given[0], call);
    for (std::size_t from = 0, end = 0; end != kNowhere; from = end + separator.size()) {
      end = is_last() ? kNowhere : find_text(bytes, separator, from);
      parts.add(string(text.part(from, end)));
    }
  }
  return collection(Kind::list, std::move(parts));
}

bool has_affix(std::string_view text, const Call& call) {
  call.takes(1, 1);
  const auto matches = [&](const Value& affix) {
    const std::string_view bytes = affix.as_text().bytes();
    return call.name == "startswith" ? text.starts_with(bytes) : text.ends_with(bytes);
  };
  const Value& given = call.positional[0];
  return given.kind == Kind::tuple ? std::ranges::any_of(given.items->values, matches)
                                   : matches(given);
}

Text joined(const Text& separator, const Call& call) {
  call.takes(1, 1);
  const Value list = listed(call.positional[0]);
  Text result;
  for (const Value& item : list.items->values) {
    if (&item != list.items->values.data()) result.append(separator);
    result.append(item.as_text());
  }
  return result;
}

Value string_method(const Text& text, const Call& call, Budget& budget) {
  if (is_among(call.name, "strip lstrip rstrip")) return string(stripped(text, call));
  if (is_among(call.name, "startswith endswith")) return boolean(has_affix(text.bytes(), call));
  if (call.name == "replace") return string(replaced(text, call, budget));
  if (call.name == "split") return split_text(text, call);
  if (call.name == "join") {
    for (const Value& given : call.positional) budget.spend(given.text ? kStep * length(given) : 0);
    return string(joined(text, call));
  }
  if (!is_among(call.name, "upper lower capitalize title")) {
    unsupported("the method '" + std::string(call.name) + "' of a string");
  }
  call.takes(0, 0);
  return string(recased(text, call.name, false));
}

}  // namespace

Text recased(const Text& text, std::string_view how, bool jinja_words) {
  Text result;
  bool starts = true;
  for (ChatPiece& piece : text.pieces()) {
    for (char& c : piece.text) {
      // Python's rules for the rest depend on the neighbours and on its version of Unicode.
      if (static_cast<unsigned char>(c) >= 0x80) {
        unsupported("'" + std::string(how) + "' of text that is not ASCII");
      }
      const bool is_letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
      const bool capital = how == "upper" || (starts && how != "lower");
      if (is_letter) c = static_cast<char>(capital ? c & ~0x20 : c | 0x20);
      const std::string_view character(&c, 1);
      starts = how == "title" &&
               (jinja_words ? is_space(character) || is_among(character, "- ( { [ <") : !is_letter);
    }
    result.append(piece.text, piece.message);
  }
  return result;
}

Value call_method(const Value& subject, const Call& call, Budget& budget) {
  if (subject.kind == Kind::mapping && call.name == "get") {
    call.takes(1, 2);
    const Value* found = subject.items->find(call.positional[0].as_text().bytes());
    return found != nullptr ? *found : call.positional.size() == 2 ? call.positional[1] : none();
  }
  budget.spend(subject.weight() + call.weight());
  if (subject.kind == Kind::string) {
    Value result = string_method(*subject.text, call, budget);
    budget.spend(result.weight());
    return result;
  }
  if (subject.kind != Kind::mapping || !is_among(call.name, "items keys values")) {
    unsupported("the method '" + std::string(call.name) + "' of " + subject.described());
  }
  call.takes(0, 0);
  if (call.name == "items") return collection(Kind::view, pairs(subject));
  return {Kind::view, 0, nullptr, call.name == "keys" ? listed(subject).items : subject.items};
}

}  // namespace gpurun::jinja
