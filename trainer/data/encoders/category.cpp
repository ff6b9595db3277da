#include "trainer/data/encoders/category.h"

#include <set>

#include "common/text/utf8.h"
#include "trainer/data/encoders/json_form.h"
#include "trainer/data/sources/table/cells.h"

namespace gpurun {
namespace {

/// ONNX cannot fold case without a locale, so the graph lists the usual ways to write a value.
std::set<std::string> spellings_of(const std::string& category) {
  const std::string plain = plain_spelling(category);
  if (const std::string value = loose_spelling(category); parse_number(category))
    return {plain, plain + ".0", value, value + ".0", "0" + value};
  const std::string lower = folded(category);
  const std::size_t first_word = std::min(lower.find_first_of(" -"), lower.size());
  return {plain, lower, capitals(lower, false), capitals(lower, true),
          capitals(lower.substr(0, first_word), true) + lower.substr(first_word)};
}

}  // namespace

CategoryIndex::CategoryIndex(const std::vector<std::string>& names, bool exact) : names_(names) {
  for (const std::string& name : names) {
    plain_.add(plain_spelling(name));
    if (!exact) loose_.add(loose_spelling(name));
  }
  for (Dictionary* forms : {&plain_, &loose_}) {
    if (forms->size() != names_.size()) *forms = {};
  }
}

std::int32_t CategoryIndex::find(std::string_view spelling, bool exact) const {
  std::int32_t id = names_.find(spelling);
  if (id == Dictionary::kAbsent) id = plain_.find(plain_spelling(spelling));
  if (id == Dictionary::kAbsent && !exact) id = loose_.find(loose_spelling(spelling));
  return id;
}

CategoryEncoder CategoryEncoder::fit(const Dictionary& words, std::span<const std::int64_t> counts,
                                     std::int64_t rows, bool has_missing,
                                     PreprocessingRules rules) {
  constexpr std::int64_t kMostCategories = 1000;
  // A weight that only a row or two of a large table ever touch learns their noise; and the
  // value of a single row may be a name, which must not travel with the model.
  const auto least =
      std::clamp<std::int64_t>(1 + rows / 200, rules == PreprocessingRules::first ? 1 : 2, 5);
  std::vector<std::string> kept;
  for (const std::int32_t id : words.most_frequent(counts, least, kMostCategories)) {
    kept.emplace_back(words[id]);
  }
  if (has_missing && !kept.empty()) kept.emplace_back();
  std::ranges::sort(kept);
  return {std::move(kept)};
}

void CategoryEncoder::write(Json& json) const { json["categories"] = categories; }

CategoryEncoder CategoryEncoder::read(const Json& json) {
  return {json_form::distinct_strings(json.at("categories"))};
}

std::string CategoryEncoder::export_to(onnx::Writer& graph, const std::string& cells,
                                       const std::vector<std::string>& declared_missing,
                                       bool exact) const {
  const std::int64_t other = std::ssize(categories);
  const CategoryIndex index(categories, exact);
  std::map<std::string, std::int64_t> ids;
  for (const std::string& category : categories) {
    ids[category] = index.find(category);
    for (const std::string& spelling : spellings_of(category)) {
      if (const std::int32_t id = index.find(spelling); id != Dictionary::kAbsent)
        ids[spelling] = id;
    }
  }
  const std::int64_t missing = ids.contains("") ? ids[""] : other;
  for (const std::string& spelling : declared_missing) ids[spelling] = missing;

  onnx::Names keys;
  onnx::Ints values;
  for (const auto& [key, id] : ids) {
    keys.push_back(key);
    values.push_back(id);
  }
  return graph.one_hot(graph.look_up(cells, std::move(keys), std::move(values), other), other + 1);
}

}  // namespace gpurun
