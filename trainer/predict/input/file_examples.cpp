#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/units.h"
#include "trainer/data/images/decode.h"
#include "trainer/data/refuse.h"
#include "trainer/data/source/byte_stream.h"
#include "trainer/data/table/cells/cells.h"
#include "trainer/data/text/text_file.h"
#include "trainer/data/text/tokens.h"
#include "trainer/predict/input/kept_columns.h"
#include "trainer/predict/input/kinds.h"
#include "trainer/predict/input/labels.h"

namespace gpurun {
namespace {

constexpr std::size_t kMostNamed = 10;
constexpr std::size_t kLargestPipedFile = std::size_t{1} << 30U;

std::string content_of(const std::string& path) {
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

class FileExamples final : public ExampleReader {
 public:
  FileExamples(const StoredModel& model, const ExampleRequest& request,
               std::vector<std::string> files, std::vector<std::string> labels)
      : model_(model),
        request_(request),
        folders_(std::move(labels)),
        labels_(model.card(), {}),
        record_(static_cast<std::size_t>(model.format().input_bytes()), '\0') {
    files_ = std::move(files);
    if (const auto& text = model.preprocessing().text)
      encoder_.emplace(*text, model.preprocessing().rules);
    const std::vector<std::string> names = {"file", "folder"};
    kept_ = columns_to_keep(request.keep, names, name_of_input(request.inputs.front()));
    if (std::ranges::count(kept_, 0) == 0) kept_.insert(kept_.begin(), 0);
    for (const std::size_t column : kept_) columns_.push_back(names[column]);
    if (request.labelled) read_labels();
    known_rows_ = std::ssize(files_);
  }

  bool read(Chunk& chunk, std::int64_t most) override {
    const std::size_t count =
        std::min(static_cast<std::size_t>(most - chunk.rows), files_.size() - done_);
    chunk.inputs += records_of(std::span(files_).subspan(done_, count));
    if (request_.labelled) chunk.targets.append(targets_, done_ * 4, count * 4);
    for (const std::size_t end = done_ + count; done_ < end; ++done_, ++chunk.rows) {
      for (const std::size_t column : kept_) {
        chunk.cells.push_back(column == 0 ? name_of_input(files_[done_]) : folders_[done_]);
      }
    }
    return done_ < files_.size();
  }

 private:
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
      labels_.append(
          trim(folders_[i]), [&] { return files_[i]; }, targets_);
      std::swap(files_[labelled], files_[i]);
      std::swap(folders_[labelled++], folders_[i]);
    }
    labels_.report(notices_);
    if (labelled == 0) {
      refuse_data(name_of_input(request_.inputs.front()), "no file here is in a class folder",
                  fmt::format("put each in a folder named as its class: {}; or give them to "
                              "`gpurun predict`",
                              excerpts(model_.target().classes)));
    }
    if (labelled < files_.size()) {
      notices_.push_back({"rows_without_target",
                          fmt::format("left out {} outside the class folders",
                                      counted(std::ssize(files_) - labelled, "file")),
                          ""});
    }
    files_.resize(labelled);
  }

  std::string records_of(std::span<const std::string> paths) {
    const auto is_piped = [](const std::string& path) {
      std::error_code ignored;
      return is_standard_input(path) || std::filesystem::is_fifo(path, ignored);
    };
    if (!encoder_ && std::ranges::none_of(paths, is_piped)) {
      return decode_records(paths, model_, request_.threads);
    }
    const std::string encoding = request_.encoding_for(model_);
    std::string records;
    for (const std::string& path : paths) {
      if (encoder_) {
        encoder_->encode(read_text_file(path, encoding), bytes_in(record_));
      } else {
        decode_image(content_of(path), name_of_input(path), model_.card().input,
                     model_.preprocessing().tones, bytes_in(record_));
      }
      records += record_;
    }
    return records;
  }

  const StoredModel& model_;
  const ExampleRequest& request_;
  std::vector<std::string> folders_;
  Labels labels_;
  std::optional<TextEncoder> encoder_;
  std::vector<std::size_t> kept_;
  std::string targets_;
  std::string record_;
  std::size_t done_ = 0;
};

}  // namespace

std::string decode_records(std::span<const std::string> paths, const StoredModel& model,
                           int threads) {
  std::string records(paths.size() * static_cast<std::size_t>(model.format().input_bytes()), '\0');
  std::vector<Diagnosis> failures = decode_images(
      paths, model.card().input, model.preprocessing().tones, bytes_in(records), threads);
  if (failures.empty()) return records;
  failures.resize(std::min(failures.size(), kMostNamed));
  throw Error(std::move(failures));
}

std::unique_ptr<ExampleReader> file_examples(const StoredModel& model,
                                             const ExampleRequest& request,
                                             std::vector<std::string> files,
                                             std::vector<std::string> labels) {
  return std::make_unique<FileExamples>(model, request, std::move(files), std::move(labels));
}

}  // namespace gpurun
