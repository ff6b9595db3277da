#include "common/schema/parse.h"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/mark.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <utility>

#include "common/core/units.h"
#include "common/schema/syntax_errors.h"

namespace gpurun::schema {
namespace {

bool is_core_tag(std::string_view tag) {
  constexpr std::string_view kPrefix = "tag:yaml.org,2002:";
  constexpr auto kNames =
      std::to_array<std::string_view>({"str", "int", "float", "bool", "seq", "map"});
  return tag.starts_with(kPrefix) && std::ranges::count(kNames, tag.substr(kPrefix.size())) > 0;
}

/// yaml-cpp reads to the end of a bracket before it hands over the first value in it, and takes a
/// hundred bytes for each sign on the way. So the signs are counted first.
void refuse_oversized(std::string_view text, const Origin& origin) {
  constexpr std::string_view kSigns = "[]{},:?&*!\"'";
  constexpr std::int64_t kMostSigns = 500'000;
  const auto is_sign = [&](char letter) { return kSigns.find(letter) != std::string_view::npos; };
  if (text.size() <= kMostTextBytes && std::ranges::count_if(text, is_sign) <= kMostSigns) return;
  refuse(origin.name,
         fmt::format("this holds more than {} of text, or {} brackets, commas and other signs",
                     format_bytes(kMostTextBytes), format_count(kMostSigns)),
         "check that it is the right file, and use patterns with * in place of long lists");
}

/// Replaces each `<<` by the keys of the maps it names. The map's own keys win, then earlier maps.
void merge_keys(Node& map) {
  std::vector<Node> sources;
  std::vector<Node> own;
  for (Node& item : map.items) {
    if (!item.displaced) {
      own.push_back(std::move(item));
    } else if (item.is_list()) {
      std::ranges::move(item.items, std::back_inserter(sources));
    } else {
      sources.push_back(std::move(item));
    }
  }
  map.items = std::move(own);
  if (sources.empty()) return;
  std::set<std::string> taken;
  for (const Node& item : map.items) taken.insert(item.key);
  for (const Node& source : sources) {
    if (!source.is_map()) {
      refuse(source.where, "`<<` can only merge maps", "write `<<: *name`, naming a map's anchor");
    }
    for (const Node& item : source.items) {
      if (!taken.contains(item.key)) map.items.push_back(item);
    }
    for (const Node& item : source.items) taken.insert(item.key);
  }
}

/// Builds a tree from yaml-cpp's events. Its own tree would lose repeated keys and the spelling of
/// nulls, and would let aliases form cycles.
class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(std::string_view text, const Origin& origin) : text_(text), origin_(origin) {}

  [[nodiscard]] Node take_document() { return std::exchange(document_, Node{}); }
  [[nodiscard]] const std::string& document_place() const { return document_place_; }
  /// The offset of the last value seen.
  [[nodiscard]] std::size_t reached() const { return reached_; }

  void OnDocumentStart(const YAML::Mark& mark) override { document_place_ = place(mark); }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    finish(start(mark, {.text = null_spelling(mark)}), anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    finish(start(mark, {.kind = Node::Kind::scalar, .text = value, .quoted = tag != "?"}, tag),
           anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      refuse(place(mark), "this alias is inside the value it stands for", "write the value out");
    }
    count(found->second, open_.size(), place(mark));
    finish(found->second, YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({start(mark, Node::list(), tag), anchor});
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({start(mark, Node::map(), tag), anchor});
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override {
    merge_keys(open_.back().node);
    close();
  }

 private:
  struct Open {
    Node node;
    YAML::anchor_t anchor = YAML::NullAnchor;
    std::optional<Node> key;  ///< Read, and waiting for its value.
  };

  [[nodiscard]] std::string place(const YAML::Mark& mark) const {
    if (!origin_.numbered || mark.is_null()) return origin_.name;
    return fmt::format("{}:{}:{}", origin_.name, mark.line + 1, mark.column + 1);
  }

  [[nodiscard]] std::string null_spelling(const YAML::Mark& mark) const {
    const std::string_view rest =
        text_.substr(std::min(text_.size(), static_cast<std::size_t>(mark.pos)));
    const std::string_view word = rest.substr(0, rest.find_first_of(" \t\n,:]}"));
    if (word != "~" && lowercase(word) != "null") return "";
    // A gap is marked at whatever follows it, which may be a key called null.
    const bool key_expected = !open_.empty() && open_.back().node.is_map() && !open_.back().key;
    return rest.substr(word.size()).starts_with(':') && !key_expected ? "" : std::string(word);
  }

  void count(const Node& node, std::size_t level, const std::string& where) {
    if (level > kMostLevels) {
      refuse(where, fmt::format("values are nested more than {} levels deep", kMostLevels),
             "look for brackets that are never closed");
    }
    bytes_ += node.text.size() + node.key.size();
    if (++values_ > kMostValues || bytes_ > kMostTextBytes) {
      refuse(where,
             fmt::format("with its aliases expanded, this holds more than {} values or {} of text",
                         format_count(kMostValues), format_bytes(kMostTextBytes)),
             "use fewer aliases, and patterns with * in place of long lists");
    }
    for (const Node& item : node.items) count(item, level + 1, where);
  }

  Node start(const YAML::Mark& mark, Node node, std::string_view tag = "") {
    reached_ = static_cast<std::size_t>(std::max(mark.pos, 0));
    node.where = place(mark);
    node.from_set = origin_.from_set;
    if (tag.size() > 1 && !is_core_tag(tag)) {
      refuse(node.where, fmt::format("the YAML tag `{}` has no meaning here", tag), kQuoteIt);
    }
    count(node, open_.size(), node.where);
    return node;
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    finish(std::move(done.node), done.anchor);
  }

  void finish(Node node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      count(node, 0, node.where);
      anchors_[anchor] = node;
    }
    if (open_.empty()) {
      document_ = std::move(node);
      return;
    }
    Open& parent = open_.back();
    if (parent.node.is_list()) {
      parent.node.items.push_back(std::move(node));
    } else if (!parent.key) {
      if (!node.is_text()) refuse(node.where, "a key must be a name", kQuoteIt);
      parent.key = std::move(node);
    } else {
      const Node key = *std::exchange(parent.key, std::nullopt);
      if (node.is_null() && !node.is_text()) node.where = key.where;
      node.key_where = key.where;
      node.displaced = key.text == "<<" && !key.quoted;  // Until `merge_keys` takes it out.
      parent.node.add(key.text, std::move(node));
    }
  }

  std::string_view text_;
  const Origin& origin_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  Node document_;
  std::string document_place_;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
  std::size_t reached_ = 0;
};

}  // namespace

Node parse(std::string_view text, const Origin& origin) {
  refuse_oversized(text, origin);
  refuse_stray_characters(text, origin);
  // Without the comment, yaml-cpp accepts an unclosed quote in a text that ends with a line break.
  std::istringstream stream(std::string(text) + (text.ends_with('\n') ? "#" : "\n#"));
  TreeBuilder builder(text, origin);
  try {
    YAML::Parser parser(stream);
    parser.HandleNextDocument(builder);
    Node document = builder.take_document();
    if (document.is_null()) document.where = origin.name;
    // A closing `---` makes one more document, which is empty.
    if (parser.HandleNextDocument(builder) && (!builder.take_document().is_null() || parser)) {
      refuse(builder.document_place(), "more text follows the end of the document",
             "keep one job in a file, and start all its top-level keys in the same column");
    }
    return document;
  } catch (const YAML::Exception& error) {
    explain_syntax(error.msg, static_cast<std::size_t>(error.mark.pos), builder.reached(), text,
                   origin);
  }
}

}  // namespace gpurun::schema
