#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/core/json.h"
#include "trainer/data/tokenizers/subword/settings.h"

namespace gpurun::subword {
namespace {

constexpr std::size_t kMostValues = 4'000'000;

/// `tokenizers` reads a fraction as its digits over a power of ten, which can be a bit off the
/// nearest double. That bit decides between two ways to cut a word whose scores would be equal.
double as_tokenizers_reads(std::string_view written, double nearest) {
  constexpr std::uint64_t kFull = std::numeric_limits<std::uint64_t>::max() / 10;
  std::uint64_t digits = 0;
  double scale = 1;
  bool fraction = false;
  for (const char mark : written.substr(written.starts_with('-') ? 1 : 0)) {
    if (mark == 'e' || mark == 'E' || digits >= kFull || scale > 1e21) return nearest;
    if (mark < '0' || mark > '9') {
      fraction = true;
    } else {
      digits = digits * 10 + (mark - '0');
      if (fraction) scale *= 10;
    }
  }
  return std::copysign(static_cast<double>(digits) / scale, nearest);
}

/// Takes the JSON parser's events.
class DocumentBuilder {
 public:
  using Kind = Document::Kind;
  explicit DocumentBuilder(Document& document) : document_(document) {}

  bool null() { return add(Kind::null); }
  bool boolean(bool flag) { return add(Kind::flag, flag ? 1 : 0); }
  bool number_integer(std::int64_t number) {
    return add(Kind::number, static_cast<double>(number));
  }
  bool number_unsigned(std::uint64_t number) {
    return add(Kind::number, static_cast<double>(number));
  }
  bool number_float(double number, const std::string& written) {
    return add(Kind::number, as_tokenizers_reads(written, number));
  }
  bool string(const std::string& text) { return add(Kind::text, 0, keep(text)); }
  static bool binary(const Json::binary_t& /*unused*/) { return false; }
  bool key(const std::string& text) {
    key_ = keep(text);
    return true;
  }
  bool start_object(std::size_t /*unused*/) { return open(Kind::object); }
  bool start_array(std::size_t /*unused*/) { return open(Kind::list); }
  bool end_object() { return end_array(); }
  bool end_array() {
    document_.values[open_.back()].end = document_.values.size();
    open_.pop_back();
    return true;
  }
  bool parse_error(std::size_t at, const std::string& /*unused*/,
                   const std::exception& /*unused*/) const {
    refuse_file(document_.where, fmt::format("it is not valid JSON at byte {}", at));
  }

 private:
  Document::Span keep(const std::string& text) {
    const auto start = static_cast<std::uint32_t>(document_.strings.size());
    document_.strings += text;
    return {start, static_cast<std::uint32_t>(text.size())};
  }
  bool add(Kind kind, double number = 0, Document::Span text = {}) {
    const auto end = static_cast<std::uint32_t>(document_.values.size() + 1);
    if (end > kMostValues) {
      refuse_file(document_.where, fmt::format("it has more than {} values", kMostValues));
    }
    document_.values.push_back({number, std::exchange(key_, {}), text, end, kind});
    return true;
  }
  bool open(Kind kind) {
    if (open_.size() == kMostJsonLevels) {
      refuse_file(document_.where, fmt::format("it has more than {} levels", kMostJsonLevels));
    }
    open_.push_back(document_.values.size());
    return add(kind);
  }

  Document& document_;
  Document::Span key_;
  std::vector<std::size_t> open_;
};

}  // namespace

Document::Document(std::string_view json, std::string file) : where(std::move(file)) {
  if (json.size() > kMostFileBytes) {
    refuse_file(where, fmt::format("it is larger than {} MiB", kMostFileBytes >> 20));
  }
  values.reserve(std::min(json.size() / 8, kMostValues));
  strings.reserve(json.size());
  DocumentBuilder builder(*this);
  Json::sax_parse(json, &builder);
}

}  // namespace gpurun::subword
