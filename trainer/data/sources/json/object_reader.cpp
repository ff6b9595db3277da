#include "trainer/data/sources/json/object_reader.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/dates.h"

namespace gpurun {

bool read_object(ObjectSource& source, FlatObject& object) {
  const std::optional<std::string_view> text = source.next_text();
  if (!text) return false;
  if (object.parse(*text)) return true;
  // This parser says what is wrong.
  static_cast<void>(parse_row(*text, source.name(), source.line()));
  refuse_data(source.where(), "this row has too many values", kJsonForms);
}

ObjectReader::ObjectReader(std::unique_ptr<ObjectSource> source, std::vector<ColumnKey> keys)
    : source_(std::move(source)), keys_(std::move(keys)) {
  for (const ColumnKey& key : keys_) {
    const std::int32_t column = exact_.add(key.path);
    if (key.constant) constants_.push_back(column);
    if (loose_.add(loose_heading(trim(key.path))) == std::ssize(by_loose_))
      by_loose_.push_back(column);
  }
}

std::int32_t ObjectReader::column_of(std::string_view key, std::size_t likely) const {
  if (likely < keys_.size() && keys_[likely].path == key) return static_cast<std::int32_t>(likely);
  if (const std::int32_t column = exact_.find(key); column != Dictionary::kAbsent) return column;
  const std::int32_t id = loose_.find(loose_heading(trim(key)));
  return id == Dictionary::kAbsent ? id : by_loose_[id];
}

void ObjectReader::take_object() {
  typed_.clear(keys_.size());
  using Numbers = ColumnKey::Numbers;
  std::string respelt;
  for (std::size_t i = 0; i < object_.size(); ++i) {
    auto [key, value, type] = object_[i];
    const std::int32_t column = value.empty() ? Dictionary::kAbsent : column_of(key, i);
    if (column < 0) continue;
    const auto numbers = type == CellType::number ? keys_[column].numbers : Numbers::plain;
    if (numbers == Numbers::float32) {
      value = respelt = fmt::format("{}", static_cast<float>(number_or_nan(value)));
    } else if (numbers == Numbers::milliseconds) {
      respelt = format_time(number_or_nan(value));
      if (!respelt.empty()) {
        value = respelt;
        type = CellType::instant;
      }
    }
    if (!typed_.set(column, value, type)) {
      refuse_data(source_->where(), fmt::format("this row has two values for {}", excerpt(key)),
                  "remove one of them");
    }
  }
  for (const std::size_t column : constants_)
    typed_.set(column, keys_[column].constant.value_or(""), CellType::text);
  row_ = typed_.finish();
  line_ = source_->line();
}

bool ObjectReader::next() {
  while (read_object(*source_, object_)) {
    take_object();
    if (gaps_too_ || !typed_.is_blank()) return true;
  }
  return false;
}

}  // namespace gpurun
