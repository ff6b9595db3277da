#include "runner/report/page/html.h"

#include <algorithm>
#include <cmath>

#include "common/core/units.h"
#include "common/text/escape.h"

namespace gpurun::page {

Html::Html(std::string_view text) {
  for (const char c : escape_lines(text)) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      markup_ += c;
    } else {
      markup_ += fmt::format("&#{};", static_cast<int>(c));
    }
  }
}

Html section(std::string_view id, std::string_view title, const Html& note, const Html& body) {
  if (body.empty()) return {};
  return html("<section id='{}'><div class='heading'><h2>{}</h2><p>{}</p></div>\n{}</section>\n",
              id, title, note, body);
}

Html card(const Html& title, const Html& aside, const Html& body) {
  const Html head = title.empty()
                        ? Html()
                        : html("<div class='heading'><h3>{}</h3><p>{}</p></div>", title, aside);
  return html("<div class='card'>{}{}</div>\n", head, body);
}

Html cards(const Html& all) {
  return all.empty() ? Html() : html("<div class='cards'>{}</div>", all);
}

Html tile(std::string_view label, std::string_view value, std::string_view note) {
  return html("<div><dt>{}</dt><dd>{}<small>{}</small></dd></div>", label, value, note);
}

Html meter(double fraction, std::string_view figure) {
  const double percent = std::isfinite(fraction) ? 100 * std::clamp(fraction, 0.0, 1.0) : 0;
  return html("<span class='meter'><i><b style='width:{:.1f}%'></b></i><span>{}</span></span>",
              percent, figure);
}

Html status_pill(std::string_view status) {
  return html("<span class='status' data-status='{}'>{}</span>", status,
              capitalised(std::string(status)));
}

Html table(const std::vector<Row>& rows, std::string_view alignment, bool stacks) {
  Html head;
  Html body;
  for (std::size_t i = 0; i < rows.front().size(); ++i) {
    head += html("<th class='{}'>{}</th>", alignment.substr(i, 1), rows.front()[i]);
  }
  for (auto row = rows.begin() + 1; row != rows.end(); ++row) {
    Html cells;
    for (std::size_t i = 0; i < row->size(); ++i) {
      const Html label =
          stacks ? html("<span class='label'>{}</span>", rows.front().at(i)) : Html();
      cells += html("<td class='{}'>{}{}</td>", alignment.substr(i, 1), label, (*row)[i]);
    }
    body += html("<tr>{}</tr>\n", cells);
  }
  return html(
      "<div class='scroll'><table "
      "class='{}'><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>",
      stacks ? "stacks" : "plain", head, body);
}

std::string format_number(double value) {
  const double size = std::abs(value);
  if (size >= 999.95 && size < 1e12) return format_count(std::llround(value));
  return size == 0 ? "0" : fmt::format("{:#.4g}", value);
}

std::string metric_name(std::string_view key) {
  if (key == "macro_f1") return "macro F1";
  if (key == "micro_f1") return "micro F1";
  if (key == "auc") return "AUC";
  if (key == "rmse") return "RMSE";
  if (key == "mae") return "MAE";
  if (key == "r2") return "R²";
  std::string name(key);
  std::ranges::replace(name, '_', ' ');
  return name;
}

std::string format_metric(std::string_view key, double value) {
  return key == "accuracy" && value <= 1 ? fmt::format("{:.2f}%", 100 * value)
                                         : format_number(value);
}

std::string capitalised(std::string text) {
  if (!text.empty() && text[0] >= 'a' && text[0] <= 'z')
    text[0] = static_cast<char>(text[0] - 'a' + 'A');
  return text;
}

}  // namespace gpurun::page
