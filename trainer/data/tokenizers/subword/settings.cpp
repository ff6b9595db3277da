#include "trainer/data/tokenizers/subword/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/core/error.h"
#include "common/text/escape.h"
#include "common/text/utf8.h"

namespace gpurun::subword {

void refuse_file(std::string where, std::string cause) {
  throw Error({.fault = Fault::invalid_data,
               .where = std::move(where),
               .cause = std::move(cause),
               .remedy = "fetch the tokenizer's files again, or choose another model"});
}

void refuse_unbuilt(std::string where, std::string_view what) {
  throw Error({.fault = Fault::invalid_data,
               .where = std::move(where),
               .cause = fmt::format("gpurun does not support {}", what),
               .remedy = "choose a model whose tokenizer does without it"});
}

std::string shown(std::string_view text) {
  constexpr std::size_t kLongest = 60;
  return fmt::format("'{}{}'", escape(text.substr(0, kLongest)),
                     text.size() > kLongest ? "..." : "");
}

Document::Kind Setting::kind() const {
  return absent_.empty() ? value().kind : Document::Kind::null;
}

void Setting::expect(Document::Kind wanted) const {
  constexpr std::array kNames{"nothing", "true or false", "a number",
                              "a text",  "a list",        "an object"};
  if (kind() == wanted) return;
  refuse(fmt::format("expected {}, but found {}", kNames[static_cast<int>(wanted)],
                     kNames[static_cast<int>(kind())]));
}

Setting Setting::operator[](std::string_view key) const {
  expect(Document::Kind::object);
  for (std::uint32_t at = index_ + 1; at < value().end; at = document_->values[at].end) {
    if (document_->at(document_->values[at].key) == key) return Setting(*document_, at);
  }
  return Setting(*document_, index_, key);
}

bool Setting::flag(bool otherwise) const {
  if (is_null()) return otherwise;
  expect(Document::Kind::flag);
  return value().number != 0;
}

double Setting::number() const {
  expect(Document::Kind::number);
  return value().number;
}

std::int32_t Setting::count() const {
  const double found = number();
  if (found < 0 || found >= kMostIds || found != std::floor(found)) {
    refuse(fmt::format("expected a whole number from 0 to {}, but found {}", kMostIds - 1, found));
  }
  return static_cast<std::int32_t>(found);
}

std::string_view Setting::text(std::size_t most_bytes) const {
  expect(Document::Kind::text);
  if (value().text.size > most_bytes) refuse(fmt::format("it is longer than {} bytes", most_bytes));
  return document_->at(value().text);
}

std::string_view Setting::text_or(std::string_view otherwise) const {
  return is_null() ? otherwise : text();
}

std::string_view Setting::character() const {
  const std::string_view found = text();
  if (found.empty() || first_character(found).size != found.size()) {
    refuse("expected one character, but found " + shown(found));
  }
  return found;
}

std::pair<Setting, Setting> Setting::pair() const {
  expect(Document::Kind::list);
  const std::uint32_t end = value().end;
  const std::uint32_t second = index_ + 1 < end ? document_->values[index_ + 1].end : end;
  if (second == end || document_->values[second].end != end) refuse("expected a list of two");
  return {Setting(*document_, index_ + 1), Setting(*document_, second)};
}

std::vector<Setting> Setting::children(Document::Kind wanted) const {
  expect(wanted);
  std::vector<Setting> found;
  for (std::uint32_t at = index_ + 1; at < value().end; at = document_->values[at].end) {
    found.emplace_back(*document_, at);
  }
  return found;
}

std::vector<Setting> Setting::steps(std::string_view list_key) const {
  constexpr std::size_t kMostSteps = 32;
  if (is_null()) return {};
  if ((*this)["type"].text() != "Sequence") return {*this};
  allow({list_key});
  std::vector<Setting> found;
  for (const Setting& item : (*this)[list_key].items()) {
    for (const Setting& step : item.steps(list_key)) found.push_back(step);
    if (found.size() > kMostSteps) refuse(fmt::format("it has more than {} steps", kMostSteps));
  }
  return found;
}

void Setting::allow(std::initializer_list<std::string_view> keys) const {
  for (const Setting& member : members()) {
    if (member.is_null() || member.key() == "type") continue;
    if (std::ranges::find(keys, member.key()) == keys.end()) {
      refuse_unbuilt(where(), "the setting " + shown(member.key()));
    }
  }
}

std::string Setting::where() const {
  const std::vector<Document::Value>& values = document_->values;
  std::string path;
  for (std::uint32_t parent = 0; parent != index_;) {
    std::uint32_t child = parent + 1;
    int position = 0;
    for (; values[child].end <= index_; ++position) child = values[child].end;
    path += values[parent].kind == Document::Kind::list
                ? fmt::format("[{}]", position)
                : "." + escape(document_->at(values[child].key).substr(0, 60));
    parent = child;
  }
  if (!absent_.empty()) path += "." + escape(absent_);
  if (path.empty()) return document_->where;
  return document_->where + ", at " + path.substr(path.starts_with('.') ? 1 : 0);
}

void Setting::refuse_type(std::string_view stage) const {
  refuse_unbuilt(where(), fmt::format("the {} {}", stage, shown((*this)["type"].text())));
}

}  // namespace gpurun::subword
