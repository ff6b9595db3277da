#include "trainer/data/sources/json/key_survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <list>
#include <numeric>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/json/object_reader.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/text_stream.h"

namespace gpurun {
namespace {

void watch_value(SurveyedKey& key, const FlatObject::Field& field) {
  if (field.value.empty()) return;
  ++key.values;
  std::int64_t whole = 0;
  const char* const start = &field.value.front();
  const char* const end = start + field.value.size() - (field.value.ends_with(".0") ? 2 : 0);
  if (field.type != CellType::number) return;
  if (const auto [stop, error] = std::from_chars(start, end, whole);
      stop != end || error != std::errc()) {
    return;
  }
  ++key.wholes;
  const auto bits = static_cast<std::uint64_t>(whole);
  if (key.divisor != 1) key.divisor = std::gcd(key.divisor, whole < 0 ? -bits : bits);
  key.least = std::min(key.least, whole);
  key.most = std::max(key.most, whole);
}

class KeyCollector {
 public:
  void add(const FlatObject& object, std::int64_t row, const ObjectSource& source) {
    // A key that the rows so far have left out goes after the one that precedes it here.
    auto next = order_.begin();
    for (std::size_t i = 0; i < object.size(); ++i) {
      const FlatObject::Field field = object[i];
      if (next == order_.end() || next->key.path != field.key) next = find(field.key, next, source);
      watch_value(next->key, field);
      Group& group = groups_[next->group];
      group.meet = group.meet || group.row == row;
      group.row = row;
      ++next;
    }
  }

  std::vector<SurveyedKey> finish() {
    Dictionary parents;
    for (const Entry& entry : order_) {
      const std::string_view path = entry.key.path;
      if (const std::size_t dot = path.rfind('.'); dot != std::string_view::npos)
        parents.add(path.substr(0, dot));
    }
    std::vector<SurveyedKey> keys;
    for (Entry& entry : order_) {
      // Where an object is null, its own key shows in place of those within it.
      const bool parent = entry.key.values == 0 && parents.find(entry.key.path) >= 0;
      if (!parent && (entry.leads || groups_[entry.group].meet)) keys.push_back(entry.key);
    }
    return keys;
  }

 private:
  struct Entry {
    SurveyedKey key;
    std::int32_t group;
    bool leads;  ///< It is the first of its group.
  };
  /// The keys of one loose spelling.
  struct Group {
    std::int64_t row = -1;
    bool meet = false;
  };
  using Place = std::list<Entry>::iterator;

  Place find(std::string_view path, Place before, const ObjectSource& source) {
    const std::int32_t id = paths_.add(path);
    if (id < std::ssize(places_)) return places_[id];
    if (places_.size() >= kMostColumns || paths_.bytes() > kLongestRow) {
      refuse_data(
          source.where(),
          fmt::format("the rows have too many different keys, the last of them {}", excerpt(path)),
          kJsonForms);
    }
    const std::int32_t group = loose_.add(loose_heading(trim(path)));
    const bool leads = group == std::ssize(groups_);
    if (leads) groups_.emplace_back();
    return places_.emplace_back(order_.insert(before, {{std::string(path)}, group, leads}));
  }

  std::list<Entry> order_;
  Dictionary paths_;
  std::vector<Place> places_;  ///< By id in `paths_`.
  Dictionary loose_;
  std::vector<Group> groups_;
};

}  // namespace

KeySurvey survey_keys(ObjectSource& source, std::int64_t most_bytes) {
  KeySurvey survey;
  KeyCollector collector;
  for (FlatObject object;
       (survey.rows == 0 || source.position() <= most_bytes) && read_object(source, object);) {
    collector.add(object, survey.rows++, source);
    survey.holds_rows = object.holds_rows();
  }
  survey.keys = collector.finish();
  return survey;
}

}  // namespace gpurun
