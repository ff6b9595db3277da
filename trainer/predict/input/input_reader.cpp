#include "trainer/predict/input/input_reader.h"

#include <fmt/core.h>
#include <unistd.h>

#include "common/schema/suggest.h"
#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/predict/input/readers.h"

namespace gpurun {

InputReader::InputReader(const StoredModel& model, const InputRequest& request,
                         std::vector<std::string> files, std::optional<SegmentedInput> first)
    : model_(model),
      request_(request),
      files_(std::move(files)),
      input_(std::move(first)),
      targets_(model.target()),
      record_(model.format().input_bytes()),
      target_(request.labelled ? model.format().target_bytes() : 0) {}

bool InputReader::read(Chunk& chunk, std::int64_t most) {
  constexpr std::size_t kMostNamed = 10;
  try {
    images_.clear();
    const bool more = read_rows(chunk, most);
    if (images_.empty()) return more;
    const Preprocessing& preprocessing = model_.preprocessing();
    std::vector<Diagnosis> failures = preprocessing.image.encode(
        images_, preprocessing.input, std::as_writable_bytes(std::span(chunk.inputs)),
        record_.size(), request_.threads);
    if (failures.empty()) return more;
    failures.resize(std::min(failures.size(), kMostNamed));
    throw Error(std::move(failures));
  } catch (const Error& error) {
    if (!images_.empty()) chunk = {};
    if (input_) throw input_->relocated(error);
    throw;
  }
}

void InputReader::add_record(Chunk& chunk) const {
  chunk.inputs.append(reinterpret_cast<const char*>(record_.data()), record_.size());
  chunk.targets.append(reinterpret_cast<const char*>(target_.data()), target_.size());
  ++chunk.rows;
}

bool InputReader::next_file() {
  if (++file_ >= files_.size()) return false;
  input_ = SegmentedInput(files_[file_], request_.encoding_for(model_));
  return true;
}

bool InputReader::reads(const std::filesystem::path& file) const {
  struct stat wanted {};
  if (::stat(file.c_str(), &wanted) != 0) return false;
  return std::ranges::any_of(files_, [&](const std::string& input) {
    struct stat status {};
    const int failed =
        is_standard_input(input) ? ::fstat(STDIN_FILENO, &status) : ::stat(input.c_str(), &status);
    return failed == 0 && status.st_dev == wanted.st_dev && status.st_ino == wanted.st_ino;
  });
}

std::vector<std::size_t> columns_to_keep(const std::vector<std::string>& wanted,
                                         const std::vector<std::string>& names,
                                         const std::string& where) {
  std::vector<std::size_t> kept;
  const auto keep = [&](const std::string& entry) {
    const bool exact = std::ranges::count(names, entry) > 0;
    bool found = false;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (exact ? names[i] != entry : !matches_wildcard(folded(entry), folded(names[i]))) continue;
      found = true;
      if (std::ranges::count(kept, i) == 0) kept.push_back(i);
    }
    return found;
  };
  for (std::string_view list : wanted) {
    if (keep(std::string(list))) continue;  // A name may hold commas itself.
    for (bool more = true; more;) {
      const std::size_t comma = list.find(',');
      const std::string entry(trim(list.substr(0, comma)));
      more = comma != std::string_view::npos;
      list.remove_prefix(comma + 1);
      if (keep(entry)) continue;
      const std::string near = schema::nearest_name(entry, names);
      std::string remedy = names.empty() ? "leave --keep out: this input has no columns"
                                         : "its columns are " + excerpts(names);
      if (!near.empty()) remedy = fmt::format("did you mean {}?", excerpt(near));
      refuse_key(where, fmt::format("--keep names {}, which is no column here", excerpt(entry)),
                 remedy);
    }
  }
  return kept;
}

}  // namespace gpurun
