#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "trainer/data/language/examples.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/json/json_rows.h"
#include "trainer/data/sources/parquet/parquet_table.h"
#include "trainer/data/sources/table/table.h"
#include "trainer/data/sources/table/table_rows.h"

namespace gpurun {
namespace {

constexpr const char* kMessageForm =
    R"(write `messages` as a list of objects such as {"role": "user", "content": "Hello"})";

bool has_value(const Json& object, const std::string& key) {
  return object.contains(key) && !object[key].is_null();
}

bool is_filled(const Json& object, const std::string& key) {
  if (!has_value(object, key)) return false;
  const Json& value = object[key];
  return value.is_string() ? !value.get_ref<const std::string&>().empty() : !value.empty();
}

/// A row or a message must not teach something else than it says.
void refuse_unbuilt_keys(const Json& object, const std::string& where) {
  for (const char* key : {"tools", "functions", "tool_calls", "function_call", "history"}) {
    if (!is_filled(object, key)) continue;
    refuse_data(where, fmt::format("gpurun cannot train on `{}`", key),
                "write what the model should see or say into the `content` of `messages`, and "
                "remove that key");
  }
  if (object.contains("role") && has_value(object, "weight") && object["weight"] != 1) {
    refuse_data(where, "a message has a `weight`, and gpurun learns every answer alike",
                "remove the key, or the turns that should not be learned");
  }
}

std::string take_text(Json& object, const std::string& key, const std::string& where) {
  if (!has_value(object, key))
    refuse_data(where, fmt::format("`{}` is missing here", key), "fill it in, or remove the row");
  if (!object[key].is_string()) {
    refuse_data(where,
                fmt::format("`{}` must be a text, and is {}", key, excerpt(object[key].dump())),
                "write it as one string, in double quotes");
  }
  return std::move(object[key].get_ref<std::string&>());
}

std::vector<ChatMessage> messages_in(Json& list, const std::string& where) {
  if (!list.is_array()) refuse_data(where, "`messages` is not a list", kMessageForm);
  std::vector<ChatMessage> messages;
  for (Json& entry : list) {
    if (!entry.contains("role")) {
      refuse_data(where, fmt::format("message {} has no `role`", messages.size() + 1),
                  kMessageForm);
    }
    refuse_unbuilt_keys(entry, where);
    std::string role = take_text(entry, "role", where);
    if (role != "system" && role != "user" && role != "assistant") {
      refuse_data(where,
                  fmt::format("message {} has the role {}", messages.size() + 1, excerpt(role)),
                  "use `system`, `user` or `assistant`");
    }
    messages.push_back({std::move(role), take_text(entry, "content", where)});
  }
  if (std::ranges::count(messages, "assistant", &ChatMessage::role) == 0) {
    refuse_data(where, "this chat has no message of the `assistant`, so there is nothing to learn",
                "add the answer, or remove the row");
  }
  return messages;
}

/// The most particular keys decide, since rows often bring a `text` that is made of the others.
Example example_of(Json& row, const std::string& column, const std::string& where) {
  const auto text = [&](const std::string& key) { return take_text(row, key, where); };
  const auto has = [&](const std::string& key) { return has_value(row, key); };
  using Kind = Example::Kind;
  const auto chat = [&](std::vector<ChatMessage> messages) {
    refuse_unbuilt_keys(row, where);
    if (is_filled(row, "system") && messages.front().role != "system")
      messages.insert(messages.begin(), {"system", text("system")});
    return Example{.kind = Kind::chat, .messages = std::move(messages)};
  };
  if (!column.empty()) {
    if (has(column)) return {.text = text(column)};
  } else if (has("messages")) {
    return chat(messages_in(row["messages"], where));
  } else if ((has("prompt") || (row.contains("prompt") && !has("text"))) &&
             row.contains("completion")) {
    return {.kind = Kind::completion, .before = text("prompt"), .text = text("completion")};
  } else if (has("instruction") && row.contains("output")) {
    std::string question = text("instruction");
    if (const std::string input = has("input") ? text("input") : ""; !input.empty())
      question += "\n\n" + input;
    return chat({{"user", question}, {"assistant", text("output")}});
  } else if (has("text")) {
    return {.text = text("text")};
  } else if (has("conversations")) {
    refuse_data(where, "this row has `conversations`, a form that gpurun does not read",
                kMessageForm);
  }
  std::vector<std::string> keys;
  for (const auto& item : row.items()) {
    if (!item.value().is_null()) keys.push_back(item.key());
  }
  refuse_data(where,
              fmt::format("this row has {}, and no {}", keys.empty() ? "no value" : excerpts(keys),
                          column.empty() ? "text that a language model takes" : excerpt(column)),
              column.empty()
                  ? "give it `text`; `messages`; `prompt` and `completion`; or `instruction` "
                    "and `output`. Or name its text in `data.text.column`"
                  : "check `data.text.column`");
}

/// Prose is full of delimiters and may be the only column, so the header alone shows the layout.
/// `spaced` says whether a space follows its delimiters, and so is no part of a text.
DataRequest with_layout(const std::filesystem::path& file, const DataRequest& request,
                        bool& spaced) {
  DataRequest pinned{.spec = request.spec, .places = request.places};
  DataSpec& spec = pinned.spec;
  if (!spec.header && spec.columns.empty()) spec.header = true;
  if (spec.delimiter || spec.columns.size() > 1 || table_format_of(file) == TableFormat::workbook)
    return pinned;
  LineReader lines(file, spec.encoding.value_or(""));
  for (std::int64_t i = 0; i < spec.skip_rows.value_or(0) && lines.next(); ++i) {
  }
  std::optional<std::string_view> line = lines.next();
  while (line && line->empty()) line = lines.next();
  const std::string_view header = spec.columns.empty() ? line.value_or("") : "";
  if (header.starts_with("sep=")) return pinned;
  spec.skip_rows = spec.skip_rows.value_or(0);
  spec.delimiter = unpacked_ending(file) == ".csv" ? ',' : '\t';
  for (const char delimiter : {',', '|', ';', '\t'}) {
    if (header.find(delimiter) != std::string_view::npos) spec.delimiter = delimiter;
  }
  spaced = header.find(std::string{spec.delimiter.value_or(','), ' '}) != std::string_view::npos;
  return pinned;
}

void read_table(const std::filesystem::path& file, const DataRequest& request,
                const std::string& column, const TakeExample& take) {
  if (table_format_of(file) != TableFormat::workbook)
    refuse_foreign_format(first_bytes_of(file), file.string());
  bool spaced = false;
  const Table table({&file, 1}, with_layout(file, request, spaced), {.guesses_subheaders = false});
  std::vector<std::string> names = table.names();
  if (!column.empty()) names[table.column(column, request.places.of("data.text.column"))] = column;
  for (const char* key :
       {"messages", "prompt", "completion", "instruction", "input", "output", "system", "text"}) {
    if (const auto found = table.find(key); found && column.empty()) names[*found] = key;
  }
  for (TableRows cells(table, true); cells.next();) {
    if (std::ranges::all_of(cells.cells(), &std::string_view::empty)) continue;
    Json row = Json::object();
    for (std::size_t i = 0; i < names.size(); ++i) {
      const std::string_view cell = spaced ? cells.cells()[i] : cells.untrimmed(i);
      const bool listed = column.empty() && names[i] == "messages";
      row[names[i]] = listed ? parse_row(cell, file.string(), cells.line())
                             : Json(with_plain_line_ends(std::string(cell)));
    }
    Example example = example_of(row, column, cells.where());
    example.where = cells.where();
    example.position = cells.bytes_read();
    take(std::move(example));
  }
}

}  // namespace

void read_rows(const std::filesystem::path& file, const DataRequest& request,
               const TakeExample& take) {
  const std::string column = request.spec.text ? request.spec.text->column : "";
  const TableFormat format = table_format_of(file);
  if (format == TableFormat::delimited || format == TableFormat::workbook) {
    read_table(file, request, column, take);
    return;
  }
  const std::unique_ptr<ObjectSource> rows =
      format == TableFormat::parquet
          ? open_parquet_objects(file)
          : std::make_unique<JsonRows>(file, request.spec.encoding.value_or(""));
  for (Json row; rows->next(row);) {
    Example example = example_of(row, column, rows->where());
    example.where = rows->where();
    example.position = rows->position();
    take(std::move(example));
  }
}

}  // namespace gpurun
