#include "runner/cli/init/data_guess.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <utility>

#include "common/core/error.h"
#include "common/core/folders.h"
#include "common/core/paths.h"
#include "common/text/formatting.h"
#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/array/array_reader.h"
#include "trainer/data/sources/class_folders.h"
#include "trainer/data/sources/file_types.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;
using Swap = std::pair<std::string_view, std::string_view>;

constexpr auto kToTest = std::to_array<Swap>({{"train", "test"},
                                              {"train", "t10k"},
                                              {"training", "test"},
                                              {"training", "testing"},
                                              {"Train", "Test"},
                                              {"Training", "Test"},
                                              {"Training", "Testing"},
                                              {".data", ".test"}});
constexpr auto kToValidation = std::to_array<Swap>({{"train", "val"},
                                                    {"train", "valid"},
                                                    {"train", "validation"},
                                                    {"train", "dev"},
                                                    {"training", "validation"}});
constexpr auto kToTargets = std::to_array<Swap>({{"images-idx3", "labels-idx1"},
                                                 {"images.idx3", "labels.idx1"},
                                                 {"images", "labels"},
                                                 {"inputs", "targets"},
                                                 {"features", "labels"},
                                                 {"features", "targets"},
                                                 {"data", "labels"},
                                                 {"x", "y"},
                                                 {"X", "y"},
                                                 {"X", "Y"}});

/// Where `word` stands in `name` with no letter beside it.
std::size_t find_word(std::string_view name, std::string_view word) {
  const auto is_letter = [&](std::size_t at) {
    return at < name.size() && std::isalpha(static_cast<unsigned char>(name[at])) != 0;
  };
  std::size_t at = name.find(word);
  while (at != std::string_view::npos &&
         ((is_letter(at) && is_letter(at - 1)) || is_letter(at + word.size()))) {
    at = name.find(word, at + 1);
  }
  return at;
}

/// The file or folder beside `path` whose name has another word; empty if there is none.
fs::path counterpart(const fs::path& path, std::span<const Swap> swaps) {
  for (const auto& [word, other] : swaps) {
    std::string name = path.filename();
    const std::size_t at = find_word(name, word);
    if (at == std::string::npos) continue;
    fs::path found = path.parent_path() / name.replace(at, word.size(), other);
    if (path_exists(found)) return found;
  }
  return {};
}

Paths entries_of(const fs::path& folder) {
  Paths entries = list_folder(folder);
  std::erase_if(entries, [](const fs::path& entry) { return entry.filename().string()[0] == '.'; });
  std::ranges::sort(entries);
  return entries;
}

std::optional<ArrayHeader> array_in(const fs::path& file) {
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) return std::nullopt;
  try {
    ByteStream stream(file);
    return read_array_header(stream);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// By its name, or else the only other array beside it with as many rows and fewer values.
fs::path targets_of(const fs::path& inputs, const ArrayHeader& header) {
  if (fs::path named = counterpart(inputs, kToTargets); !named.empty()) return named;
  Paths fitting = entries_of(inputs.parent_path());
  std::erase_if(fitting, [&](const fs::path& file) {
    const std::optional<ArrayHeader> other = array_in(file);
    return !other || other->rows() != header.rows() || other->row_values() >= header.row_values();
  });
  return fitting.size() == 1 ? fitting.front() : fs::path();
}

/// The one entry that is the training data, where a folder holds a whole data set; else the folder.
fs::path training_part(const fs::path& folder) {
  constexpr std::size_t kMostParts = 50;
  Paths entries = entries_of(folder);
  if (entries.size() > kMostParts) return folder;
  Paths inputs;
  std::erase_if(entries, [&](const fs::path& entry) {
    const std::optional<ArrayHeader> header = array_in(entry);
    if (header && !targets_of(entry, *header).empty()) inputs.push_back(entry);
    return header.has_value();
  });
  if (inputs.size() == 1) return inputs.front();
  Paths named = inputs.empty() ? entries : inputs;
  std::erase_if(named, [](const fs::path& entry) {
    const std::string name = folded(entry.filename().string());
    const bool paired =
        !counterpart(entry, kToTest).empty() || !counterpart(entry, kToValidation).empty();
    // Among class folders, `train` is a vehicle.
    return !paired && (is_folder(entry) || find_word(name, "train") == std::string::npos);
  });
  // A table that lists the images in a folder of the same name has their labels.
  if (named.size() > 1) std::erase_if(named, is_folder);
  return named.size() == 1 ? named.front() : folder;
}

void guess_arrays(const fs::path& inputs, const ArrayHeader& header,
                  const std::vector<std::string>& targets, DataGuess& guess) {
  const fs::path file = targets.empty() ? targets_of(inputs, header) : fs::absolute(targets[0]);
  if (file.empty() || targets.size() > 1) {
    refuse_key(display_path(inputs), "an array needs one more, with its targets",
               "name that file with --target FILE");
  }
  guess.spec.train = {.inputs = inputs, .targets = file};
  if (!targets.empty()) return;
  guess.remarks.push_back(fmt::format("The targets are taken from {}; --target FILE names others.",
                                      display_path(file).string()));
}

SourceSpec counterpart(const SourceSpec& train, std::span<const Swap> swaps) {
  if (train.files.empty()) {
    const SourceSpec arrays{.inputs = counterpart(train.inputs, swaps),
                            .targets = counterpart(train.targets, swaps)};
    return arrays.targets.empty() ? SourceSpec{} : arrays;
  }
  const fs::path found = counterpart(train.files.front(), swaps);
  return found.empty() ? SourceSpec{} : SourceSpec{.files = {found}};
}

DataGuess guess_from(const fs::path& train, const fs::path& data,
                     const std::vector<std::string>& targets, DataSpec given) {
  DataGuess guess{.spec = std::move(given)};
  DataSpec& spec = guess.spec;
  if (const std::optional<ArrayHeader> header = array_in(train)) {
    guess_arrays(train, *header, targets, guess);
  } else if (!is_folder(train) && named_as_image(train.string())) {
    refuse_data(data, "this is one image", "name a folder that has a folder for each class");
  } else {
    spec.train.files = {train};
    if (!targets.empty()) spec.target = targets;
    if (!is_folder(train) || kind_of_examples(spec.train.files, spec) == SourceKind::tables) {
      guess_columns(guess);
    }
  }
  if (!spec.test.given()) {
    spec.test = counterpart(spec.train, kToTest);
    guess.test_is_guessed = true;
  }
  if (spec.validation == ValidationSpec{}) {
    spec.validation.source = counterpart(spec.train, kToValidation);
    guess.validation_is_guessed = true;
  }
  return guess;
}

}  // namespace

DataGuess guess_data(const fs::path& data, const std::vector<std::string>& targets,
                     DataSpec given) {
  fs::path whole = fs::absolute(data);
  if (!whole.has_filename() || whole.filename() == ".") whole = whole.parent_path();
  if (!path_exists(whole) && whole.string().find('*') == std::string::npos) {
    refuse_data(data, "there is no such file or folder", "check the path");
  }
  const fs::path part = is_folder(whole) ? training_part(whole) : whole;
  try {
    return guess_from(part, data, targets, given);
  } catch (const Error&) {
    // Beside class folders, a train.txt is rather a list of their files.
    if (part == whole || part.extension() != ".txt" ||
        kind_of_examples(std::span(&whole, 1), given) != SourceKind::image_folders) {
      throw;
    }
  }
  return guess_from(whole, data, targets, std::move(given));
}

}  // namespace gpurun
