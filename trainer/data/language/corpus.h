#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "trainer/data/language/examples.h"
#include "trainer/data/split.h"
#include "trainer/data/store/temporary_file.h"

namespace gpurun {

/// The tokens of a language model's data. It cuts a few megabytes into tokens at a time, on all
/// threads. They wait in a file, since the split, the vocabulary and the records' size depend on
/// all.
///
/// A row is a window of the texts, or an example with an answer: 2 to `length` + 1 ids, of which
/// some after the first are `kMarked`.
class Corpus {
 public:
  using TakeRow = std::function<void(std::int64_t, std::span<std::int32_t>)>;

  /// What became of the examples in one split's files.
  struct Tally {
    std::int64_t examples = 0;
    std::int64_t cut = 0;
    std::int64_t lost = 0;   ///< Nothing of their answers is left.
    std::string first_lost;  ///< Where.
  };

  /// With `learns_units`, the ids are of `met` and not the encoder's. `bytes` are those of all
  /// files. `encoder` and `request` must outlive this.
  Corpus(const LanguageEncoder& encoder, std::int64_t length, bool learns_units, std::int64_t bytes,
         const DataRequest& request, const std::filesystem::path& scratch_folder);

  /// Once for each split that has files.
  void read(Split source, std::span<const std::filesystem::path> files);

  /// All examples are of one kind.
  [[nodiscard]] std::optional<Example::Kind> kind() const { return kind_; }
  [[nodiscard]] const Tally& tally(Split source) const { return part(source).tally; }
  [[nodiscard]] std::int64_t rows(Split source) const;
  /// The most inputs in a row.
  [[nodiscard]] std::int64_t longest() const;
  /// `take` gets each row's number, and its ids, which it may change.
  void for_each_row(Split source, const TakeRow& take) const;
  /// The characters or words of all splits.
  [[nodiscard]] const Dictionary& met() const { return met_; }

 private:
  struct Part {
    std::int64_t start = 0;  ///< In `spill_`, in tokens.
    std::int64_t tokens = 0;
    std::vector<std::int32_t> sizes;  ///< Of the rows, unless they are windows.
    Tally tally;
  };
  struct Waiting {
    Example example;
    std::vector<std::int32_t> ids;
    Dictionary met;  ///< Its own, since threads cannot share one.
  };

  [[nodiscard]] const Part& part(Split source) const {
    return parts_[static_cast<std::size_t>(source)];
  }
  void check_kind(const Example& example);
  void tokenize(Waiting& waiting) const;
  void adopt_units(Waiting& waiting);
  void join_text(const Waiting& waiting, std::vector<std::int32_t>& ids);
  void add_answer(Waiting& waiting, Part& into, std::vector<std::int32_t>& ids) const;
  void flush(Part& into);

  const LanguageEncoder& encoder_;
  const DataRequest& request_;
  std::int64_t length_;
  bool learns_units_;
  std::int64_t bytes_;
  std::int64_t closed_bytes_ = 0;
  std::optional<Example::Kind> kind_;
  std::string first_where_;
  Dictionary met_;
  std::vector<Waiting> waiting_;
  bool within_text_ = false;
  TemporaryFile spill_;
  std::int64_t spilled_ = 0;
  std::array<Part, kSplits.size()> parts_;
};

}  // namespace gpurun
