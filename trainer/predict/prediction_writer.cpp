#include "trainer/predict/prediction_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <iterator>
#include <utility>

#include "common/core/units.h"
#include "common/schema/emit.h"
#include "common/text/utf8.h"
#include "trainer/data/dictionary.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/cells.h"

namespace gpurun {
namespace {

using Format = PredictionStyle::Format;

char separator_of(Format format) {
  if (format == Format::csv) return ',';
  return format == Format::tsv ? '\t' : '\0';
}

/// Whether a spreadsheet would run it. Signs alone, as the grades + and +/- are, leave nothing to
/// run.
bool is_formula(std::string_view text) {
  return text.substr(0, 1).find_first_of("=+-@\t\r") == 0 &&
         text.find_first_not_of("=+-@/ \t\r") != std::string_view::npos && !parse_number(text) &&
         !(text.find_first_of("+-") == 0 && is_styled_number(text));
}

std::string table_cell(std::string cell, char separator) {
  const auto is_special = [&](char c) {
    return c == separator || c == '"' || c == '\r' || c == '\n';
  };
  if (std::ranges::none_of(cell, is_special)) return cell;
  std::string quoted = "\"";
  for (const char c : cell) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

/// A file's name may hold bytes that JSON cannot.
std::string json_string(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const std::size_t size = first_character(text).size;
    valid += size > 0 ? text.substr(0, size) : "\xef\xbf\xbd";
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return schema::quote(valid);
}

/// The fewest digits that read back as the same float.
void append(float value, std::string& text) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

}  // namespace

PredictionWriter::PredictionWriter(const TargetInfo& target, const std::vector<std::string>& kept,
                                   PredictionStyle style)
    : target_(target),
      style_(std::move(style)),
      separator_(separator_of(style_.format)),
      kept_(kept.size()),
      names_(kept),
      probabilities_(target.task) {
  if (target.names.size() > 1) {
    for (const std::string& name : target.names) names_.push_back(style_.name + "_" + name);
  } else {
    names_.push_back(style_.name);
  }
  for (const std::string& name : target.classes) {
    if (style_.probabilities) names_.push_back("probability_" + name);
  }
  Dictionary taken;
  for (const std::string& name : names_) {
    if (std::cmp_less(taken.add(name), leads_.size())) {
      refuse_key("", fmt::format("the output would have two columns named {}", excerpt(name)),
                 "give the prediction another name with --name, or leave the column out of --keep");
    }
    std::string lead(leads_.empty() ? 0 : 1, separator_);
    if (!is_table()) lead = (leads_.empty() ? "{" : ",") + json_string(name) + ":";
    leads_.push_back(std::move(lead));
  }
}

std::string PredictionWriter::cell_of(std::string_view text) {
  if (!is_table()) return json_string(text);
  std::string cell(text);
  if (!style_.exact && is_formula(text)) {
    if (++guarded_cells_ == 1) first_guarded_ = text;
    cell.insert(0, 1, '\'');
  }
  return table_cell(std::move(cell), separator_);
}

std::optional<Notice> PredictionWriter::guard_warning() const {
  if (guarded_cells_ == 0) return std::nullopt;
  return Notice{
      .cause = "cells_guarded",
      .message = fmt::format("a leading apostrophe keeps spreadsheets from running {}, such as {}",
                             pluralize(guarded_cells_, "cell"), excerpt(first_guarded_))};
}

std::string PredictionWriter::header() {
  if (!is_table()) return style_.format == Format::json ? "[" : "";
  std::string line;
  for (std::size_t i = 0; i < names_.size(); ++i) line += leads_[i] + cell_of(names_[i]);
  return line + '\n';
}

std::string PredictionWriter::footer() const {
  return style_.format == Format::json ? "\n]\n" : "";
}

void PredictionWriter::add_class(std::span<const float> outputs, std::string& text) {
  // The first of equal outputs wins, as it does in a score.
  const auto best = static_cast<std::size_t>(std::ranges::max_element(outputs) - outputs.begin());
  text += leads_[kept_];
  text += cell_of(target_.classes[best]);
  add_probabilities(outputs, text);
}

void PredictionWriter::add_labels(std::span<const float> outputs, std::string& text) {
  const std::span<const float> probabilities = probabilities_.of(outputs);
  if (target_.separator.empty()) {
    for (std::size_t i = 0; i < outputs.size(); ++i)
      text += leads_[kept_ + i] + (is_predicted(probabilities[i]) ? '1' : '0');
  } else {
    std::string list;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (is_predicted(probabilities[i]))
        list += (list.empty() ? "" : target_.separator) + target_.classes[i];
    }
    // A blank line would be no row to most readers.
    text += leads_[kept_] + (list.empty() && leads_.size() == 1 ? "\"\"" : cell_of(list));
  }
  add_probabilities(outputs, text);
}

void PredictionWriter::add_probabilities(std::span<const float> outputs, std::string& text) {
  if (!style_.probabilities) return;
  for (std::size_t column = leads_.size() - outputs.size();
       const float probability : probabilities_.of(outputs)) {
    text += leads_[column++];
    append(probability, text);
  }
}

void PredictionWriter::add_numbers(std::span<const float> outputs, std::string& text) const {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    text += leads_[kept_ + i];
    const double scale = target_.scale[i];
    if (scale == 1 && target_.mean[i] == 0) {
      append(outputs[i], text);
      continue;
    }
    // The model knows eight digits of the distance from the mean, however large that mean is.
    const double value = outputs[i] * scale + target_.mean[i];
    const double more = std::clamp(std::log10(std::abs(value) / scale), 0.0, 9.0);
    fmt::format_to(std::back_inserter(text), "{:.{}g}", value, 8 + static_cast<int>(more));
  }
}

void PredictionWriter::add_answer(std::span<const float> outputs, std::string& text) {
  if (!std::ranges::all_of(outputs, [](float output) { return std::isfinite(output); })) {
    ++unanswered_rows_;
    // A blank line would be no row to most readers.
    const char* nothing = leads_.size() == 1 ? "\"\"" : "";
    for (std::size_t i = kept_; i < leads_.size(); ++i) {
      text += leads_[i] + (is_table() ? nothing : "null");
    }
  } else if (target_.task == Task::regression) {
    add_numbers(outputs, text);
  } else if (target_.task == Task::multilabel) {
    add_labels(outputs, text);
  } else {
    add_class(outputs, text);
  }
}

std::string PredictionWriter::lines(std::span<const float> outputs,
                                    std::span<const std::string> cells) {
  const auto width = static_cast<std::size_t>(target_.outputs());
  std::string text;
  for (; !outputs.empty(); outputs = outputs.subspan(width), cells = cells.subspan(kept_)) {
    if (style_.format == Format::json) text += std::exchange(has_rows_, true) ? ",\n" : "\n";
    for (std::size_t i = 0; i < kept_; ++i) text += leads_[i] + cell_of(cells[i]);
    add_answer(outputs.first(width), text);
    if (!is_table()) text += '}';
    if (style_.format != Format::json) text += '\n';
  }
  return text;
}

}  // namespace gpurun
