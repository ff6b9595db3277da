#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun::subword {

inline constexpr std::size_t kMostFileBytes = std::size_t{64} << 20;
inline constexpr std::size_t kMostTokenBytes = 1024;
inline constexpr std::int32_t kMostIds = 1 << 20;

[[noreturn]] void refuse_file(std::string where, std::string cause);
/// For a file that may well be sound.
[[noreturn]] void refuse_unbuilt(std::string where, std::string_view what);
/// A piece of a file for a message: in quotes, short and escaped.
[[nodiscard]] std::string shown(std::string_view text);

/// A parsed JSON file, as one list of its values in their order. A vocabulary has up to a million
/// of them, for which the JSON library's own tree is too slow.
struct Document {
  enum class Kind : std::uint8_t { null, flag, number, text, list, object };
  struct Span {
    std::uint32_t start = 0;
    std::uint32_t size = 0;
  };
  struct Value {
    double number = 0;
    Span key;
    Span text;
    std::uint32_t end = 0;  ///< The index after it and all that it holds.
    Kind kind = Kind::null;
  };

  Document(std::string_view json, std::string file);
  [[nodiscard]] std::string_view at(Span span) const {
    return {strings.data() + span.start, span.size};
  }

  std::string where;
  std::vector<Value> values;
  std::string strings;
};

/// A value of a document, or a key that it lacks, which counts as null. To read it as what it is
/// not is an error that gives its place.
class Setting {
 public:
  explicit Setting(const Document& document, std::uint32_t index = 0, std::string_view absent = {})
      : document_(&document), index_(index), absent_(absent) {}

  [[nodiscard]] Document::Kind kind() const;
  [[nodiscard]] bool is_null() const { return kind() == Document::Kind::null; }
  [[nodiscard]] std::string_view key() const { return document_->at(value().key); }
  /// `key` must outlive the result.
  [[nodiscard]] Setting operator[](std::string_view key) const;

  [[nodiscard]] bool flag(bool otherwise) const;
  [[nodiscard]] double number() const;
  /// A whole number from 0 to below `kMostIds`.
  [[nodiscard]] std::int32_t count() const;
  [[nodiscard]] std::string_view text(std::size_t most_bytes = kMostTokenBytes) const;
  [[nodiscard]] std::string_view text_or(std::string_view otherwise) const;
  /// A text of one character.
  [[nodiscard]] std::string_view character() const;
  /// The items of a list that has two.
  [[nodiscard]] std::pair<Setting, Setting> pair() const;
  [[nodiscard]] std::vector<Setting> items() const { return children(Document::Kind::list); }
  [[nodiscard]] std::vector<Setting> members() const { return children(Document::Kind::object); }
  /// The steps of a stage: none if it is null, and for a `Sequence` those under `list_key`.
  [[nodiscard]] std::vector<Setting> steps(std::string_view list_key) const;

  /// Refuses any key but these and `type`, unless it is null: it might change the result.
  void allow(std::initializer_list<std::string_view> keys) const;
  /// "tokenizer.json, at normalizer.normalizers[2]"
  [[nodiscard]] std::string where() const;
  [[noreturn]] void refuse(std::string cause) const { refuse_file(where(), std::move(cause)); }
  /// Refuses a step for its `type`.
  [[noreturn]] void refuse_type(std::string_view stage) const;

 private:
  [[nodiscard]] const Document::Value& value() const { return document_->values[index_]; }
  void expect(Document::Kind wanted) const;
  [[nodiscard]] std::vector<Setting> children(Document::Kind wanted) const;

  const Document* document_;
  std::uint32_t index_;  ///< For an absent key, that of its object.
  std::string_view absent_;
};

}  // namespace gpurun::subword
