#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "trainer/data/sources/workbook/zip_archive.h"

struct XML_ParserStruct;

namespace gpurun {

/// The start of an element. Names are without the prefix of their namespace.
struct XmlElement {
  std::string_view name;
  const char** attributes;

  /// Empty if there is no such attribute.
  [[nodiscard]] std::string_view operator[](std::string_view attribute) const;
  [[nodiscard]] bool is_true(std::string_view attribute) const;
};

/// One part of a workbook, which expat parses a piece at a time.
class XmlPart {
 public:
  /// Those that are set are called. They may throw.
  struct Handlers {
    std::function<void(const XmlElement&)> open;
    std::function<void(std::string_view name)> close;
    std::function<void(std::string_view text)> text;
  };

  XmlPart(ZipArchive& archive, std::string name, Handlers handlers);
  XmlPart(const XmlPart&) = delete;
  XmlPart& operator=(const XmlPart&) = delete;
  ~XmlPart() = default;

  /// False if the part has ended before.
  bool parse_more();

 private:
  template <typename Action>
  static void guarded(void* part, const Action& action);

  ZipArchive& archive_;
  std::string name_;
  Handlers handlers_;
  ZipArchive::Part part_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_ParserStruct*)> parser_{nullptr, nullptr};
  std::exception_ptr failure_;
  int depth_ = 0;
  std::size_t without_tag_ = 0;  ///< The bytes since the last one.
  bool ended_ = false;
};

/// Parses a whole part.
void for_each_element(ZipArchive& archive, const std::string& part,
                      std::function<void(const XmlElement&)> visit);

/// Collects a string, whose text may come in several runs and with a reading aid.
class StringCollector {
 public:
  void open(std::string_view name);
  void close(std::string_view name);
  void add(std::string_view text);
  /// With escapes such as "_x000D_" undone. The collector is then empty.
  [[nodiscard]] std::string take();

 private:
  std::string text_;
  bool in_text_ = false;
  bool in_reading_aid_ = false;
};

}  // namespace gpurun
