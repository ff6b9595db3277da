// transformers' `tojson`, which is Python's `json.dumps`. It is written out here because a
// message's text must keep its origin through the escapes.
#include <algorithm>

#include "trainer/data/chat/builtins.h"

namespace gpurun::jinja {
namespace {

void write_json_string(const Text& text, Text& out) {
  out.append("\"");
  for (const ChatPiece& piece : text.pieces()) {
    std::string escaped;
    for (const char c : piece.text) {
      if (const auto at = std::string_view("\"\\\b\f\n\r\t").find(c); at != kNowhere) {
        escaped += {'\\', R"("\bfnrt)"[at]};
      } else if (static_cast<unsigned char>(c) < 0x20) {
        escaped += {'\\', 'u', '0', '0', c < 0x10 ? '0' : '1', "0123456789abcdef"[c % 16]};
      } else {
        escaped += c;
      }
    }
    out.append(escaped, piece.message);
  }
  out.append("\"");
}

/// A negative `indent` keeps it on one line.
void write_json(const Value& value, std::int64_t indent, int level, Text& out) {
  if (value.kind == Kind::string) {
    write_json_string(*value.text, out);
  } else if (value.kind == Kind::none) {
    out.append("null");
  } else if (value.kind == Kind::boolean) {
    out.append(value.number != 0 ? "true" : "false");
  } else if (value.kind == Kind::integer) {
    out.append(printed(value));
  } else if (value.is_list() || value.kind == Kind::mapping) {
    const auto new_line = [&](int at) {
      if (indent >= 0) out.append("\n" + std::string(indent * at, ' '));
    };
    const Items& items = *value.items;
    out.append(value.is_list() ? "[" : "{");
    for (std::size_t i = 0; i < items.values.size(); ++i) {
      if (i > 0) out.append(indent >= 0 ? "," : ", ");
      new_line(level + 1);
      if (!value.is_list()) {
        write_json_string(*items.keys[i].text, out);
        out.append(": ");
      }
      write_json(items.values[i], indent, level + 1, out);
    }
    if (!items.values.empty()) new_line(level);
    out.append(value.is_list() ? "]" : "}");
  } else {
    unsupported("'tojson' of " + value.described());
  }
}

}  // namespace

Text to_json(const Value& subject, const Call& call) {
  const std::vector<const Value*> given = call.bind({"ensure_ascii", "indent"});
  if (given[0] != nullptr && is_true(*given[0])) unsupported("'tojson' with 'ensure_ascii'");
  std::int64_t indent = -1;
  if (given[1] != nullptr && given[1]->kind != Kind::none) {
    indent = std::max<std::int64_t>(given[1]->as_integer(), 0);
    check_limit(indent, kMaxShort, "spaces in an indent");
  }
  Text out;
  write_json(subject, indent, 0, out);
  return out;
}

}  // namespace gpurun::jinja
