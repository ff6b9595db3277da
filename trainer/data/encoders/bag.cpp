#include "trainer/data/encoders/bag.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "common/core/units.h"
#include "trainer/data/encoders/json_form.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/tokenizers/basic_tokenizer.h"

namespace gpurun {
namespace {

constexpr std::int64_t kLongestStoredBag = 1 << 16;

std::string columns_from(onnx::Writer& graph, const std::string& rows, std::int64_t first,
                         std::int64_t end) {
  return graph.node("Slice",
                    {rows, graph.integers({first}), graph.integers({end}), graph.integers({1})});
}

/// For each place, the value before it; 0 for the first.
std::string shifted_right(onnx::Writer& graph, const std::string& rows) {
  return columns_from(graph, graph.node("Pad", {rows, graph.integers({0, 1, 0, 0})}), 0, -1);
}

/// The id of each word, and then of each pair, from 1; or 0. ONNX cannot join strings, so a pair is
/// looked up by its words' ids.
std::string look_up_terms(onnx::Writer& graph, const std::string& words, const Dictionary& terms) {
  const std::int64_t base = terms.size() + 1;
  onnx::Names word_keys;
  onnx::Ints word_ids;
  onnx::Ints pair_keys = {0};
  onnx::Ints pair_ids = {0};
  for (std::int32_t id = 0; id < terms.size(); ++id) {
    const std::string_view term = terms[id];
    const std::size_t gap = term.find(' ');
    (gap == std::string_view::npos ? word_ids : pair_ids).push_back(id + 1);
    if (gap == std::string_view::npos) {
      word_keys.emplace_back(term);
    } else {
      pair_keys.push_back((terms.find(term.substr(0, gap)) + 1) * base +
                          terms.find(term.substr(gap + 1)) + 1);
    }
  }
  const std::string ids = graph.look_up(words, std::move(word_keys), std::move(word_ids), 0);
  const std::string keys =
      graph.node("Add", {graph.node("Mul", {shifted_right(graph, ids), graph.scalar(base)}), ids});
  return graph.node(
      "Concat", {ids, graph.look_up_numbers(keys, std::move(pair_keys), std::move(pair_ids), 0)},
      {{"axis", std::int64_t{1}}});
}

/// 1 + ln(count) for the first `length` runs of equal ids; `repeats` marks all but their starts.
std::string frequencies(onnx::Writer& graph, const std::string& repeats, std::int64_t length) {
  const std::string ones = graph.cast(graph.node("Equal", {repeats, repeats}), onnx::Type::float32);
  const std::string to_end =
      graph.node("CumSum", {ones, graph.scalar(std::int64_t{1})}, {{"reverse", std::int64_t{1}}});
  const std::string starts = graph.largest(
      graph.node("Where", {repeats, graph.scalar(0.0F), to_end}), graph.integers({length + 1}));
  const std::string counts = graph.node(
      "Sub", {columns_from(graph, starts, 0, length), columns_from(graph, starts, 1, length + 1)});
  const std::string one = graph.scalar(1.0F);
  return graph.node("Add", {graph.node("Log", {graph.node("Max", {counts, one})}), one});
}

}  // namespace

double Bag::size() const { return std::log1p(static_cast<double>(words)); }

double Bag::squared_norm() const {
  double sum = 0;
  for (const Term& term : terms) sum += term.weight * term.weight;
  return sum;
}

std::string BagEncoder::describe() const {
  return fmt::format("text, by {} words and pairs of words", format_count(terms.size()));
}

double BagEncoder::rarity(std::int32_t term) const {
  return 1 + std::log(static_cast<double>(1 + texts) / static_cast<double>(1 + counts[term]));
}

Bag BagEncoder::bag_of(std::string_view text) const {
  Bag bag;
  std::vector<std::int32_t> found;
  BasicTokenizer tokenizer(text, TextSpec::Unit::word, PreprocessingRules::current);
  std::string pair;  // Holds the word before, if that is a term.
  while (const auto word = tokenizer.next()) {
    ++bag.words;
    const std::int32_t id = terms.find(*word);
    if (id == Dictionary::kAbsent) {
      pair.clear();
      continue;
    }
    found.push_back(id);
    if (!pair.empty()) found.push_back(terms.find(pair.append(" ").append(*word)));
    pair = *word;
  }
  std::erase(found, Dictionary::kAbsent);
  std::ranges::sort(found, std::greater{});
  for (auto first = found.begin(); first != found.end();) {
    const auto end = std::upper_bound(first, found.end(), *first, std::greater{});
    bag.terms.push_back({*first, rarity(*first) * (1 + std::log(end - first))});
    first = end;
  }
  return bag;
}

double BagEncoder::encode(std::string_view text, const BagPlace& place) const {
  Bag bag = bag_of(text);
  bag.terms.resize(std::min(std::ssize(bag.terms), length));
  std::ranges::fill(place.weights, std::byte{});
  std::ranges::fill(place.ids, std::byte{});
  const double norm = std::sqrt(bag.squared_norm());
  for (std::size_t i = 0; i < bag.terms.size(); ++i) {
    put_value(place.weights, i, static_cast<float>(bag.terms[i].weight * share / norm));
    put_token(place.ids, i, Encoding::tokens16, place.first_id + bag.terms[i].id);
  }
  return bag.size();
}

void BagEncoder::write(Json& json) const {
  size.write(json);
  json["texts"] = texts;
  json["length"] = length;
  json["share"] = share;
  json["terms"] = terms.texts();
  json["counts"] = counts;
}

BagEncoder BagEncoder::read(const Json& json) {
  using json_form::count_in;
  using json_form::require;
  BagEncoder bag{.terms = Dictionary(json_form::distinct_strings(json.at("terms"))),
                 .texts = count_in(json.at("texts"), 1, INT64_MAX / 2),
                 .length = count_in(json.at("length"), 1, kLongestStoredBag),
                 .share = json.at("share").get<double>(),
                 .size = NumberEncoder::read(json)};
  for (const Json& count : json.at("counts")) bag.counts.push_back(count_in(count, 1, bag.texts));
  require(!bag.counts.empty() && std::ssize(bag.counts) == bag.terms.size() && !bag.size.flagged,
          "a text's terms do not fit their counts");
  return bag;
}

void BagEncoder::export_to(onnx::Writer& graph, const std::string& words, std::int32_t first_id,
                           onnx::Names& numbers, onnx::Names& weights, onnx::Names& ids) const {
  const std::string second_axis = graph.integers({1});
  const std::string present = graph.cast(graph.look_up(words, {""}, {0}, 1), onnx::Type::float64);
  const std::string count = graph.node("ReduceSum", {present, second_axis});
  size.export_to(graph, graph.node("Log", {graph.node("Add", {count, graph.scalar(1.0)})}), {},
                 numbers);

  const std::string all = graph.node(
      "Pad", {look_up_terms(graph, words, terms), graph.integers({0, 0, 0, length + 1})});
  const std::string sorted =
      graph.largest(all, graph.node("Shape", {all}, {{"start", std::int64_t{1}}}));
  const std::string repeats = graph.node("Equal", {sorted, shifted_right(graph, sorted)});
  const std::string kept =
      graph.largest(graph.node("Where", {repeats, graph.scalar(std::int64_t{0}), sorted}),
                    graph.integers({length}));
  ids.push_back(graph.node("Add", {kept, graph.scalar(std::int64_t{first_id} - 1)}));

  std::vector<float> rarities = {0};
  for (std::int32_t id = 0; id < terms.size(); ++id)
    rarities.push_back(static_cast<float>(rarity(id)));
  const std::string own = graph.node("Mul", {graph.node("Gather", {graph.floats(rarities), kept}),
                                             frequencies(graph, repeats, length)});
  // No rarity is below 1, so only a text without terms has less.
  const std::string norm = graph.node(
      "Max", {graph.node("ReduceL2", {own}, {{"axes", onnx::Ints{1}}}), graph.scalar(1.0F)});
  weights.push_back(
      graph.node("Mul", {graph.node("Div", {own, norm}), graph.scalar(static_cast<float>(share))}));
}

}  // namespace gpurun
