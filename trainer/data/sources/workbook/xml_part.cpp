#include "trainer/data/sources/workbook/xml_part.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <new>
#include <utility>

#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/workbook/workbook_libraries.h"

namespace gpurun {
namespace {

constexpr int kMostXmlLevels = 64;
/// A cell has 32,767 characters at most.
constexpr std::size_t kMostBytesWithoutTag = 2U << 20U;

std::string_view local_name(std::string_view name) { return name.substr(name.find(':') + 1); }

}  // namespace

std::string_view XmlElement::operator[](std::string_view attribute) const {
  for (const char** pair = attributes; *pair != nullptr; pair += 2) {
    if (local_name(pair[0]) == attribute) return pair[1];
  }
  return {};
}

bool XmlElement::is_true(std::string_view attribute) const {
  const std::string_view value = (*this)[attribute];
  return value == "1" || value == "true";
}

/// An exception must not pass through expat's frames.
template <typename Action>
void XmlPart::guarded(void* part, const Action& action) {
  XmlPart& self = *static_cast<XmlPart*>(part);
  if (self.failure_) return;
  try {
    action(self);
  } catch (...) {
    self.failure_ = std::current_exception();
    workbook_library<LibExpat>(self.name_).XML_StopParser(self.parser_.get(), XML_FALSE);
  }
}

XmlPart::XmlPart(ZipArchive& archive, std::string name, Handlers handlers)
    : archive_(archive),
      name_(std::move(name)),
      handlers_(std::move(handlers)),
      part_(archive.open(name_)) {
  if (!part_) archive.refuse_as_damaged("it lacks its part " + excerpt(name_));
  const auto& expat = workbook_library<LibExpat>(archive.name());
  parser_ = {expat.XML_ParserCreate(nullptr), expat.XML_ParserFree};
  if (!parser_) throw std::bad_alloc();
  expat.XML_SetUserData(parser_.get(), this);
  expat.XML_SetElementHandler(
      parser_.get(),
      [](void* part, const char* element, const char** attributes) {
        guarded(part, [&](XmlPart& self) {
          self.without_tag_ = 0;
          if (++self.depth_ > kMostXmlLevels)
            self.archive_.refuse_as_damaged(excerpt(self.name_) + " is nested too deeply");
          self.handlers_.open({local_name(element), attributes});
        });
      },
      [](void* part, const char* element) {
        guarded(part, [&](XmlPart& self) {
          --self.depth_;
          if (self.handlers_.close) self.handlers_.close(local_name(element));
        });
      });
  expat.XML_SetCharacterDataHandler(parser_.get(), [](void* part, const char* text, int size) {
    guarded(part, [&](XmlPart& self) {
      if (self.handlers_.text) self.handlers_.text({text, static_cast<std::size_t>(size)});
    });
  });
  // No workbook has one, and its entities could expand without bound.
  expat.XML_SetStartDoctypeDeclHandler(
      parser_.get(), [](void* part, const char*, const char*, const char*, int) {
        guarded(part, [](XmlPart& self) {
          self.archive_.refuse_as_damaged(excerpt(self.name_) + " declares a document type");
        });
      });
}

bool XmlPart::parse_more() {
  if (ended_) return false;
  std::array<char, 1U << 15U> bytes;
  const std::size_t count = archive_.read(part_, bytes);
  ended_ = count == 0;
  without_tag_ += count;
  if (without_tag_ > kMostBytesWithoutTag) {
    archive_.refuse_as_damaged(fmt::format("{} has a value of more than {}", excerpt(name_),
                                           format_bytes(kMostBytesWithoutTag)));
  }
  const auto& expat = workbook_library<LibExpat>(archive_.name());
  if (expat.XML_Parse(parser_.get(), bytes.data(), static_cast<int>(count), ended_ ? 1 : 0) ==
      XML_STATUS_OK) {
    return true;
  }
  if (failure_) std::rethrow_exception(failure_);
  archive_.refuse_as_damaged(
      fmt::format("{} is no XML: {}", excerpt(name_),
                  expat.XML_ErrorString(expat.XML_GetErrorCode(parser_.get()))));
}

void for_each_element(ZipArchive& archive, const std::string& part,
                      std::function<void(const XmlElement&)> visit) {
  for (XmlPart xml(archive, part, {.open = std::move(visit)}); xml.parse_more();) {
  }
}

void StringCollector::open(std::string_view name) {
  in_reading_aid_ = in_reading_aid_ || name == "rPh";
  in_text_ = !in_reading_aid_ && (name == "t" || name == "v");
}

void StringCollector::close(std::string_view name) {
  in_reading_aid_ = in_reading_aid_ && name != "rPh";
  in_text_ = false;
}

void StringCollector::add(std::string_view text) {
  if (in_text_) text_ += text;
}

std::string StringCollector::take() {
  std::string text = std::exchange(text_, {});
  if (text.find("_x") == std::string::npos) return text;
  std::string plain;
  for (std::string_view rest = text; !rest.empty();) {
    std::uint16_t code = 0;
    const bool escape =
        rest.size() >= 7 && rest.starts_with("_x") && rest[6] == '_' &&
        std::from_chars(rest.data() + 2, rest.data() + 6, code, 16).ptr == rest.data() + 6 &&
        (code < 0xd800 || code > 0xdfff);
    if (escape) {
      append_utf8(code, plain);
    } else {
      plain += rest.front();
    }
    rest.remove_prefix(escape ? 7 : 1);
  }
  return plain;
}

}  // namespace gpurun
