#include "trainer/predict/input/readers.h"

#include <fmt/core.h>

#include "common/core/units.h"
#include "common/text/utf8.h"
#include "trainer/data/checks/checks.h"
#include "trainer/data/refuse.h"
#include "trainer/data/store/cache.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// Whether the array is one example, saved without an axis for the rows.
bool is_one_example(const ArrayHeader& header, const Preprocessing& preprocessing) {
  std::vector<std::int64_t> axes = saved_axes(preprocessing);
  const auto channels = preprocessing.array.channels_first ? axes.begin() : axes.end() - 1;
  if (axes.size() > header.shape.size() && *channels == 1) axes.erase(channels);
  return header.shape == axes && header.rows() > 1 && takes_type(preprocessing, header.type);
}

class ArrayInput final : public InputReader {
 public:
  ArrayInput(const StoredModel& model, const InputRequest& request)
      : InputReader(model, request, {request.inputs.begin(), request.inputs.end()}) {
    open_inputs();
    static_cast<void>(columns_to_keep(request.keep, {}, inputs_->name()));
    known_rows_ = rows_left_;
    if (request.labelled) open_targets(request.targets);
  }

 private:
  bool read_rows(Chunk& chunk, std::int64_t most) override {
    for (; chunk.rows < most && rows_left_ > 0; --rows_left_) {
      encode_array_row(*inputs_, model_.preprocessing(), record_);
      if (labels_) targets_.encode(*labels_, target_);
      add_record(chunk);
    }
    if (rows_left_ == 0 && ++file_ < files_.size()) open_inputs();
    if (rows_left_ == 0) targets_.report_matches("input's", notices_);
    return rows_left_ > 0;
  }

  void open_inputs() {
    inputs_ = std::make_unique<ArrayReader>(files_[file_], temporary_folder());
    const ArrayHeader& header = inputs_->header();
    const bool one = is_one_example(header, model_.preprocessing());
    if (!one) check_array_inputs(*inputs_, model_.preprocessing());
    rows_left_ = one ? 1 : header.rows();
  }

  void open_targets(const fs::path& file) {
    if (file.empty() || files_.size() > 1) {
      refuse_key(inputs_->name(), "an array holds no targets",
                 "name one array of inputs, and the array of its targets with --targets FILE");
    }
    const ArrayHeader& header = labels_.emplace(file, temporary_folder()).header();
    require_row_for_each(*labels_, rows_left_, inputs_->name());
    const TargetInfo& target = model_.target();
    if (target.task == Task::regression && header.row_values() != target.outputs()) {
      refuse_data(labels_->name(),
                  fmt::format("the shape is {}, and the model predicts {} for a row",
                              header.shape_text(), pluralize(target.outputs(), "value")),
                  "save the targets as those that it was trained on");
    }
    // A pipe can be read only once.
    std::error_code ignored;
    if (target.task == Task::regression &&
        model_.preprocessing().rules != PreprocessingRules::first && !is_standard_input(file) &&
        fs::is_regular_file(file, ignored)) {
      ArrayReader whole(file, temporary_folder());
      refuse_missing_codes(whole, &target);
    }
  }

  std::unique_ptr<ArrayReader> inputs_;
  std::optional<ArrayReader> labels_;
  std::int64_t rows_left_ = 0;
};

std::string content_of(const std::string& path) {
  constexpr std::size_t kLargestPipedFile = std::size_t{1} << 30U;
  ByteStream stream(path);
  std::string bytes;
  for (std::size_t wanted = 1U << 16U; wanted <= kLargestPipedFile; wanted *= 2) {
    const std::size_t kept = bytes.size();
    bytes.resize(wanted);
    bytes.resize(kept + stream.read(std::span(bytes).subspan(kept)));
    if (bytes.size() < wanted) return bytes;
  }
  refuse_data(
      stream.name(),
      fmt::format("this is over {}, too much for one example", format_bytes(kLargestPipedFile)),
      "check that it is one image");
}

class FileInput final : public InputReader {
 public:
  FileInput(const StoredModel& model, const InputRequest& request, std::vector<std::string> files,
            std::vector<std::string> folders)
      : InputReader(model, request, std::move(files)), folders_(std::move(folders)) {
    const std::vector<std::string> names = {"file", "folder"};
    kept_ = columns_to_keep(request.keep, names, name_of_input(request.inputs.front()));
    if (std::ranges::count(kept_, 0) == 0) kept_.insert(kept_.begin(), 0);
    for (const std::size_t column : kept_) columns_.push_back(names[column]);
    if (request.labelled) read_labels();
    known_rows_ = std::ssize(files_);
  }

 private:
  /// A file that is refused leaves the whole chunk without answers.
  bool read_rows(Chunk& chunk, std::int64_t most) override {
    const Preprocessing& preprocessing = model_.preprocessing();
    const auto paths =
        std::span(files_).subspan(file_, std::min<std::size_t>(most, files_.size() - file_));
    const bool piped =
        !preprocessing.of_text() && std::ranges::any_of(paths, [](const std::string& path) {
          std::error_code ignored;
          return is_standard_input(path) || fs::is_fifo(path, ignored);
        });
    Chunk whole;
    for (const std::string& path : paths) {
      if (preprocessing.of_text()) {
        preprocessing.encode_text(read_text_file(path, request_.encoding_for(model_)), path,
                                  record_);
      } else if (piped) {
        preprocessing.image.encode(content_of(path), name_of_input(path), preprocessing.input,
                                   record_);
      } else {
        images_.push_back(path);
      }
      if (request_.labelled) encode_label(file_);
      add_record(whole);
      for (const std::size_t column : kept_)
        whole.cells.push_back(column == 0 ? name_of_input(path) : folders_[file_]);
      ++file_;
    }
    chunk = std::move(whole);
    return file_ < files_.size();
  }

  void encode_label(std::size_t file) {
    const auto where = [&] { return files_[file]; };
    targets_.encode(trim(folders_[file]), where, target_);
  }

  /// All at the start, so that a wrong label is named before any file is decoded.
  void read_labels() {
    if (model_.target().task == Task::regression) {
      refuse_key(name_of_input(request_.inputs.front()),
                 "the model predicts numbers, which files in folders do not have",
                 "give a table that lists the files beside their targets");
    }
    std::size_t labelled = 0;
    for (std::size_t i = 0; i < files_.size(); ++i) {
      if (folders_[i].empty()) continue;
      encode_label(i);
      std::swap(files_[labelled], files_[i]);
      std::swap(folders_[labelled++], folders_[i]);
    }
    targets_.report_matches("input's", notices_);
    if (labelled == 0) {
      refuse_data(name_of_input(request_.inputs.front()), "no file here is in a class folder",
                  fmt::format("put each in a folder named as its class: {}; or give them to "
                              "`gpurun predict`",
                              excerpts(model_.target().classes)));
    }
    if (labelled < files_.size()) {
      notices_.push_back({"rows_without_target",
                          fmt::format("left out {} outside the class folders",
                                      pluralize(std::ssize(files_) - labelled, "file")),
                          ""});
    }
    files_.resize(labelled);
  }

  std::vector<std::string> folders_;
  std::vector<std::size_t> kept_;
};

/// Texts that come without a table around them. Their one column is the text itself.
class TextInput final : public InputReader {
 public:
  TextInput(const StoredModel& model, const InputRequest& request, std::vector<std::string> files,
            std::optional<SegmentedInput> first)
      : InputReader(model, request, std::move(files), std::move(first)), given_(request.texts) {
    const Preprocessing& trained = model.preprocessing();
    if (trained.subwords) {
      missing_ = MissingValues(trained.subwords->columns.front().missing);
    } else {
      missing_ =
          MissingValues(trained.text ? trained.text->missing : trained.features.front().missing);
    }
    const std::string column = trained.input_columns().front();
    std::vector<std::string> names = {"text"};
    if (!column.empty() && column != "text" && request.keep != std::vector<std::string>{"*"}) {
      names.push_back(column);
    }
    for (const std::size_t kept :
         columns_to_keep(request.keep, names, input_ ? input_->name() : "--text")) {
      columns_.push_back(names[kept]);
    }
    if (input_) lines_.emplace(input_->path(), request.encoding_for(model));
  }

 private:
  bool read_rows(Chunk& chunk, std::int64_t most) override {
    if (input_) return read_lines(chunk, most);
    for (; chunk.rows < most && !given_.empty(); given_ = given_.subspan(1)) {
      const std::string& text = given_.front();
      if (const std::size_t bad = find_non_text(text); bad != std::string::npos) {
        refuse_data("--text",
                    fmt::format("the text at {} is not UTF-8", excerpt(text.substr(bad, 16))),
                    "save it as UTF-8");
      }
      add(text, chunk);
    }
    return !given_.empty();
  }

  bool read_lines(Chunk& chunk, std::int64_t most) {
    while (chunk.rows < most) {
      if (const std::optional<std::string_view> line = lines_->next()) {
        add(*line, chunk);
        continue;
      }
      if (!input_->is_last()) {
        if (chunk.rows > 0 && input_->would_wait()) return true;
        input_->advance(0);
      } else if (!next_file()) {
        return false;
      }
      lines_.emplace(input_->path(), request_.encoding_for(model_));
    }
    return true;
  }

  void add(std::string_view text, Chunk& chunk) {
    const Preprocessing& trained = model_.preprocessing();
    const std::string_view cell = trim(text);
    const std::string_view read = trained.subwords ? text : cell;
    trained.encode_text(missing_.has(cell) ? "" : read, input_ ? input_->name() : "--text",
                        record_);
    add_record(chunk);
    chunk.cells.insert(chunk.cells.end(), columns_.size(), std::string(text));
  }

  MissingValues missing_;
  std::span<const std::string> given_;
  std::optional<LineReader> lines_;
};

}  // namespace

std::unique_ptr<InputReader> open_arrays(const StoredModel& model, const InputRequest& request) {
  return std::make_unique<ArrayInput>(model, request);
}

std::unique_ptr<InputReader> open_files(const StoredModel& model, const InputRequest& request,
                                        std::vector<std::string> files,
                                        std::vector<std::string> folders) {
  return std::make_unique<FileInput>(model, request, std::move(files), std::move(folders));
}

std::unique_ptr<InputReader> open_texts(const StoredModel& model, const InputRequest& request,
                                        std::vector<std::string> files,
                                        std::optional<SegmentedInput> first) {
  return std::make_unique<TextInput>(model, request, std::move(files), std::move(first));
}

}  // namespace gpurun
