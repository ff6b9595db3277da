#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/error.h"
#include "common/schema/function.h"
#include "common/schema/node.h"
#include "common/schema/type_doc.h"

namespace gpurun::schema {

/// One pass over a document. It knows which key is being read, and gathers every problem so that
/// the user sees them all at once.
class Reader {
 public:
  using PlacesByKey = std::map<std::string, std::string, std::less<>>;

  /// Relative paths start at `folder`; if it is empty, at the current folder.
  explicit Reader(std::filesystem::path folder = {}) : folder_(std::move(folder)) {}

  /// Calls `read` with `name` added to the current key. If it returns false, reports that `node`
  /// is not what `doc` expects.
  void enter(std::string_view name, const Node& node, const TypeDoc& doc,
             const Function<bool()>& read);

  /// Reads `node` as a section, calling `read` with each key's index in `doc.keys`. Reports
  /// unknown and missing keys. False if `node` has no form that a section can take.
  bool read_keys(const Node& node, const TypeDoc& doc,
                 const Function<bool(std::size_t, const Node&)>& read);

  void report(const Diagnosis& problem);
  void report(const std::string& where, const std::string& cause, const std::string& remedy);
  /// Reports that `name` is none of `doc.keys`, and returns the one it was probably meant for.
  std::string report_unknown(std::string_view noun, const std::string& name,
                             const std::string& where, const TypeDoc& doc);
  /// Throws the problems, if there are any.
  void finish() const;

  /// The current key, with `name` added if given: "train.optimizer.momentum".
  [[nodiscard]] std::string key(std::string_view name = "") const;
  /// Where `name` was given below the current key, or else where the current key was.
  [[nodiscard]] std::string place(std::string_view name = "") const;
  [[nodiscard]] bool given(std::string_view name) const { return places_.contains(key(name)); }
  [[nodiscard]] const PlacesByKey& places() const { return places_; }
  [[nodiscard]] std::size_t problem_count() const { return problem_count_; }
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  void report_repeats(const Node& map);
  void report_mismatch(const Node& node, const TypeDoc& doc);

  std::filesystem::path folder_;
  std::string key_;
  PlacesByKey places_;
  std::vector<Diagnosis> problems_;
  std::size_t problem_count_ = 0;
};

}  // namespace gpurun::schema
