#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/core/folders.h"
#include "common/core/paths.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/class_folders.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/table/partitions.h"
#include "trainer/predict/input/input_reader.h"
#include "trainer/predict/input/readers.h"
#include "trainer/predict/input/table_matching.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using Form = InputRequest::Form;
using Strings = std::vector<std::string>;

bool names_folder(const fs::path& path) { return !is_standard_input(path) && is_folder(path); }

bool holds_tables(const fs::path& folder) {
  return std::ranges::any_of(list_folder(folder), named_as_table) || holds_partitions(folder);
}

std::string folder_around(const fs::path& path) {
  return fs::absolute(path).lexically_normal().parent_path().filename();
}

/// The entry of `folder` that holds `file`; empty if that lies in `folder` itself.
std::string subfolder_of(const std::string& file, const fs::path& folder) {
  const std::size_t prefix = folder.native().size() + (folder.has_filename() ? 1 : 0);
  const std::size_t slash = file.find('/', prefix + 1);
  return slash == std::string::npos ? "" : file.substr(prefix, slash - prefix);
}

/// A .json file is one text to a model that has learnt from files.
bool is_typed_table(const fs::path& input, bool of_files) {
  const std::optional<TableFormat> format = table_format_named(input);
  return format && format != TableFormat::delimited && (!of_files || named_as_table(input));
}

bool takes_images(const Preprocessing& preprocessing) {
  const Shape& input = preprocessing.input;
  return input.kind == ShapeKind::image && preprocessing.encoding == Encoding::pixels &&
         !preprocessing.of_table() && (input.channels == 1 || input.channels == 3);
}

/// Finds out what one request's input is.
class InputDetector {
 public:
  InputDetector(const StoredModel& model, const InputRequest& request, std::vector<Notice>& notices)
      : model_(model),
        request_(request),
        preprocessing_(model.preprocessing()),
        notices_(notices) {}

  std::unique_ptr<InputReader> open() {
    if (!preprocessing_.of_text() &&
        (!request_.texts.empty() || request_.form != Form::automatic)) {
      refuse_kind(request_.texts.empty() ? "--as" : "--text", "this is for a model of texts");
    }
    if (takes_pairs() && (!request_.texts.empty() ||
                          (request_.form != Form::automatic && request_.form != Form::table))) {
      refuse_kind(request_.texts.empty() ? "--as" : "--text", "this gives single texts");
    }
    if (!request_.texts.empty()) return open_texts(model_, without_table_keys(), {}, {});
    const fs::path& first = request_.inputs.front();
    const std::string name = name_of_input(first);
    const bool folder = names_folder(first);
    const std::string start = folder ? "" : first_bytes_of(first);
    if (starts_as_array(start)) {
      if (preprocessing_.of_table()) refuse_kind(name, "this is an array");
      return open_arrays(model_, without_table_keys());
    }
    if (!request_.targets.empty()) {
      refuse_key("--targets", fmt::format("this is for arrays, and {} is none", name),
                 "leave it out: a table has its targets in a column, and files in their folder");
    }
    if (takes_images(preprocessing_)) {
      const bool listed = !preprocessing_.image.column.empty() && !named_as_image(name) &&
                          !folder && image_format(start).empty();
      if (!listed && table_format_named(first)) refuse_kind(name, "this is a table");
      return listed ? tables() : files();
    }
    if (!image_format(start).empty()) refuse_kind(name, "this is an image");
    if (!preprocessing_.of_table()) refuse_kind(name, "this is no NPY or IDX array");
    if (takes_pairs()) return pairs(first);
    return preprocessing_.of_text() ? texts(first) : tables();
  }

 private:
  [[nodiscard]] bool takes_pairs() const {
    return preprocessing_.of_text() && preprocessing_.subwords &&
           preprocessing_.subwords->takes_pairs();
  }

  [[noreturn]] void refuse_kind(const std::string& where, const std::string& found) const {
    std::string remedy = "give an NPY or IDX array with one of those in each row";
    std::string taken = describe(preprocessing_.input);
    if (preprocessing_.of_text() && !takes_pairs()) {
      taken = "text";
      remedy = "give a table, a text file or a folder of them, or --text STRING";
    } else if (preprocessing_.of_table()) {
      taken = takes_pairs() ? "pairs of texts" : "the rows of a table";
      remedy = "give a table with the columns " + excerpts(preprocessing_.input_columns());
    } else if (takes_images(preprocessing_)) {
      remedy = "give image files, a folder of them, or an array of uint8";
    }
    refuse_data(where, fmt::format("{}, and the model takes {}", found, taken), remedy);
  }

  [[nodiscard]] bool has_table_keys() const {
    return request_.dialect != DataSpec{.encoding = preprocessing_.of_text()
                                                        ? request_.dialect.encoding
                                                        : std::nullopt};
  }

  [[nodiscard]] const InputRequest& without_table_keys() const {
    if (!has_table_keys()) return request_;
    refuse_key("--set", "these keys are for tables, and the input is not read as one",
               preprocessing_.of_text() ? "leave them out, or add --as table" : "leave them out");
  }

  /// The inputs, with each folder replaced by its tables.
  Strings table_files() {
    Strings files;
    for (const fs::path& input : request_.inputs) {
      if (!names_folder(input)) {
        files.push_back(input);
        continue;
      }
      // With a target, a folder is taken for tables if it has any.
      const DataSpec spec{.train = {.files = {input}}, .target = {"any"}, .text = TextSpec{}};
      const Sources sources = find_sources({.spec = spec});
      const std::vector<fs::path>& found = sources[Split::train].files;
      if (sources.kind != SourceKind::tables) refuse_kind(input, "this folder holds no table");
      files.insert(files.end(), found.begin(), found.end());
      notices_.insert(notices_.end(), sources.notices.begin(), sources.notices.end());
    }
    return files;
  }

  std::unique_ptr<InputReader> tables() {
    Strings files = table_files();
    SegmentedInput first(files.front(), request_.encoding_for(model_));
    return open_tables(model_, request_, std::move(files), std::move(first));
  }

  std::unique_ptr<InputReader> pairs(const fs::path& input) {
    if (names_folder(input) && request_.form != Form::table && !holds_tables(input)) {
      refuse_kind(input, "this folder holds no table");
    }
    Strings files = table_files();
    SegmentedInput first(files.front(), request_.encoding_for(model_));
    if (request_.form != Form::table && !has_table_keys() &&
        has_single_texts(first.path(), model_, request_.dialect)) {
      refuse_kind(first.name(), "each line here is a single text");
    }
    return open_tables(model_, request_, std::move(files), std::move(first));
  }

  std::unique_ptr<InputReader> texts(const fs::path& input) {
    Form form = request_.form;
    const Strings& names = model_.target().names;
    const bool of_files =
        names.empty() || std::ranges::count(preprocessing_.columns, names[0]) == 0;
    if (form == Form::automatic && names_folder(input)) {
      form = !of_files && holds_tables(input) ? Form::table : Form::whole;
    }
    if (form == Form::automatic && is_typed_table(input, of_files)) form = Form::table;
    if (form == Form::automatic && of_files && !named_as_table(input)) {
      form = Form::whole;
      notices_.push_back({"read_whole", "each file is one text, as in training",
                          "add --as lines, for a text on each line"});
    }
    if (form == Form::whole) return files();

    Strings files = form == Form::lines ? list_files().first : table_files();
    SegmentedInput first(files.front(), request_.encoding_for(model_));
    if (form == Form::automatic && !request_.labelled && !has_table_keys() &&
        (!named_as_table(input) ||
         is_uneven_without_header(first.path(), model_, request_.dialect)) &&
        !is_like_training_table(first.path(), model_, request_.dialect)) {
      form = Form::lines;
      notices_.push_back({"read_as_lines", fmt::format("each line of {} is one text", first.name()),
                          "add --as whole for one text in all, or --as table"});
    }
    if (form == Form::lines) {
      return open_texts(model_, without_table_keys(), std::move(files), std::move(first));
    }
    return open_tables(model_, request_, std::move(files), std::move(first));
  }

  /// The name of the folder that holds `path`, if that is a class.
  [[nodiscard]] std::string class_around(const fs::path& path) {
    if (model_.target().classes.empty()) return "";
    if (!classes_) classes_.emplace(model_.target().classes);
    const std::string name = folder_around(path);
    return classes_->match(name) ? name : "";
  }

  Strings files_in(const fs::path& folder) {
    const bool images = !preprocessing_.of_text();
    FolderListing listing =
        list_examples(folder, images ? SourceKind::image_folders : SourceKind::text_folders);
    if (listing.examples.empty()) {
      refuse_data(folder, fmt::format("this folder holds no {}", images ? "image" : "text file"),
                  "check the path");
    }
    if (!listing.others.empty()) {
      notices_.push_back({"files_left_out",
                          fmt::format("passed over what is no {}: {}", images ? "image" : "text",
                                      excerpts(listing.others)),
                          ""});
    }
    return std::move(listing.examples);
  }

  /// Each file among and below the inputs, and the class folder that it is in.
  std::pair<Strings, Strings> list_files() {
    std::vector<Strings> found;
    bool any_is_flat = false;
    for (const fs::path& input : request_.inputs) {
      const Strings& inside = found.emplace_back(names_folder(input) ? files_in(input) : Strings{});
      any_is_flat |= !inside.empty() && std::ranges::all_of(inside, [&](const std::string& file) {
        return subfolder_of(file, input).empty();
      });
    }
    // As in a job, several folders are each a class if one of them has no subfolders.
    const bool inputs_are_classes = request_.labelled && found.size() > 1 && any_is_flat;
    Strings files;
    Strings labels;
    for (std::size_t i = 0; i < found.size(); ++i) {
      const fs::path& input = request_.inputs[i];
      if (found[i].empty()) {
        files.push_back(input);
        labels.push_back(is_standard_input(input) ? "" : class_around(input));
        continue;
      }
      const fs::path within = input / "any";
      const std::string own = inputs_are_classes ? folder_around(within) : class_around(within);
      for (std::string& file : found[i]) {
        const std::string below = inputs_are_classes ? "" : subfolder_of(file, input);
        labels.push_back(below.empty() ? own : below);
        files.push_back(std::move(file));
      }
    }
    return {std::move(files), std::move(labels)};
  }

  std::unique_ptr<InputReader> files() {
    auto [paths, labels] = list_files();
    return open_files(model_, without_table_keys(), std::move(paths), std::move(labels));
  }

  const StoredModel& model_;
  const InputRequest& request_;
  const Preprocessing& preprocessing_;
  std::vector<Notice>& notices_;
  std::optional<Classes> classes_;
};

}  // namespace

std::unique_ptr<InputReader> open_input(const StoredModel& model, const InputRequest& request) {
  // A slip in the last of many names should not come to light after all the others are read.
  for (const fs::path& input : request.inputs) {
    struct stat status {};
    if (is_standard_input(input) || ::stat(input.c_str(), &status) == 0) continue;
    throw_errno(input.string(), "open it", Fault::invalid_data);
  }
  std::vector<Notice> notices;
  std::unique_ptr<InputReader> reader = InputDetector(model, request, notices).open();
  reader->notices_.insert(reader->notices_.begin(), notices.begin(), notices.end());
  return reader;
}

}  // namespace gpurun
