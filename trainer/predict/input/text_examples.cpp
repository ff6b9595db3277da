#include <fmt/core.h>

#include <optional>
#include <utility>

#include "common/core/units.h"
#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/source/text_stream.h"
#include "trainer/data/table/cells/cells.h"
#include "trainer/data/table/rows/row_reader.h"
#include "trainer/data/text/tokens.h"
#include "trainer/predict/input/kept_columns.h"
#include "trainer/predict/input/kinds.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// Every line of a file, the blank ones too.
class LineReader {
 public:
  LineReader(const fs::path& path, const std::string& encoding) : stream_(path, encoding) {
    refill();
    if (buffer_.starts_with(kByteOrderMark)) at_ = kByteOrderMark.size();
  }

  /// Valid until the next call.
  std::optional<std::string_view> next() {
    ++line_;
    std::size_t end = buffer_.find_first_of("\r\n", at_);
    // A CR at the buffer's end may be half of a line end.
    while (!ended_ && (end == std::string::npos || end + 1 == buffer_.size())) {
      refill();
      end = buffer_.find_first_of("\r\n", at_);
    }
    if (at_ >= buffer_.size()) return std::nullopt;
    end = std::min(end, buffer_.size());
    const std::string_view line = std::string_view(buffer_).substr(at_, end - at_);
    at_ = end + (buffer_.compare(end, 2, "\r\n") == 0 ? 2 : 1);
    if (find_non_text(line) != std::string_view::npos) stream_.require_text(line, where());
    return line;
  }

  [[nodiscard]] std::string where() const {
    return fmt::format("{}:{}", stream_.bytes().name(), line_);
  }

 private:
  void refill() {
    buffer_.erase(0, std::exchange(at_, 0));
    const std::size_t kept = buffer_.size();
    if (kept >= kLongestRow) {
      refuse_data(where(), fmt::format("this line is longer than {}", format_bytes(kLongestRow)),
                  "check that the file is text");
    }
    const std::size_t wanted = std::max<std::size_t>(kept, 1U << 16U);
    buffer_.resize(kept + wanted);
    const std::size_t count = stream_.read(std::span(buffer_).subspan(kept));
    buffer_.resize(kept + count);
    ended_ = count < wanted;
  }

  TextStream stream_;
  std::string buffer_;
  std::size_t at_ = 0;
  bool ended_ = false;
  std::int64_t line_ = 0;
};

/// Texts that come without a table around them. Their one column is the text itself.
class TextExamples : public ExampleReader {
 protected:
  TextExamples(const StoredModel& model, const ExampleRequest& request, const std::string& where)
      : TextExamples(model, model.preprocessing().text.value_or(TextFeature{})) {
    std::vector<std::string> names = {"text"};
    if (!column_.empty() && column_ != "text" && request.keep != std::vector<std::string>{"*"}) {
      names.push_back(column_);
    }
    for (const std::size_t kept : columns_to_keep(request.keep, names, where)) {
      columns_.push_back(names[kept]);
    }
  }

  void add(std::string_view text, Chunk& chunk) {
    const std::string_view cell = trim(text);
    encoder_.encode(missing_.has(cell) ? "" : cell, bytes_in(record_));
    chunk.inputs += record_;
    chunk.cells.insert(chunk.cells.end(), columns_.size(), std::string(text));
    ++chunk.rows;
  }

 private:
  TextExamples(const StoredModel& model, const TextFeature& feature)
      : column_(feature.column),
        encoder_(feature, model.preprocessing().rules),
        missing_(feature.missing),
        record_(static_cast<std::size_t>(model.format().input_bytes()), '\0') {}

  std::string column_;
  TextEncoder encoder_;
  MissingValues missing_;
  std::string record_;
};

void require_text(std::string_view text, const std::string& where) {
  const std::size_t bad = find_non_text(text);
  if (bad == std::string_view::npos) return;
  refuse_data(where, fmt::format("the text at {} is not UTF-8", excerpt(text.substr(bad, 16))),
              "save it as UTF-8");
}

class GivenExamples final : public TextExamples {
 public:
  GivenExamples(const StoredModel& model, const ExampleRequest& request)
      : TextExamples(model, request, "--text"), texts_(request.texts) {}

  bool read(Chunk& chunk, std::int64_t most) override {
    for (; chunk.rows < most && !texts_.empty(); texts_ = texts_.subspan(1)) {
      require_text(texts_.front(), "--text");
      add(texts_.front(), chunk);
    }
    return !texts_.empty();
  }

 private:
  std::span<const std::string> texts_;
};

class LineExamples final : public TextExamples {
 public:
  LineExamples(const StoredModel& model, const ExampleRequest& request,
               std::vector<std::string> files, Pieces first)
      : TextExamples(model, request, first.name()),
        pieces_(std::move(first)),
        encoding_(request.encoding_for(model)) {
    files_ = std::move(files);
    lines_.emplace(pieces_.path(), encoding_);
  }

  bool read(Chunk& chunk, std::int64_t most) override {
    try {
      return read_lines(chunk, most);
    } catch (const Error& error) {
      throw pieces_.restated(error);
    }
  }

 private:
  bool read_lines(Chunk& chunk, std::int64_t most) {
    while (chunk.rows < most) {
      if (const std::optional<std::string_view> line = lines_->next()) {
        add(*line, chunk);
        continue;
      }
      if (!pieces_.is_last()) {
        if (chunk.rows > 0 && pieces_.would_wait()) return true;
        pieces_.advance(0);
      } else if (++file_ < files_.size()) {
        pieces_ = Pieces(files_[file_], encoding_);
      } else {
        return false;
      }
      lines_.emplace(pieces_.path(), encoding_);
    }
    return true;
  }

  Pieces pieces_;
  std::string encoding_;
  std::size_t file_ = 0;
  std::optional<LineReader> lines_;
};

}  // namespace

std::unique_ptr<ExampleReader> given_examples(const StoredModel& model,
                                              const ExampleRequest& request) {
  return std::make_unique<GivenExamples>(model, request);
}

std::unique_ptr<ExampleReader> line_examples(const StoredModel& model,
                                             const ExampleRequest& request,
                                             std::vector<std::string> files, Pieces first) {
  return std::make_unique<LineExamples>(model, request, std::move(files), std::move(first));
}

}  // namespace gpurun
