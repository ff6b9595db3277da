#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "trainer/data/source/text_stream.h"
#include "trainer/spec/data_spec.h"

namespace gpurun {

/// How one file lays out its table.
struct Layout {
  char delimiter = ',';
  TextEncoding encoding;
  std::string seen_encoding;        ///< That of the first rows; empty if they are ASCII.
  std::int64_t skip_rows = 0;       ///< Lines above the header, or above the first row.
  std::string title;                ///< The first of those lines that detection passed over.
  std::vector<std::string> header;  ///< One name per column, as written; empty if there is none.
  std::string subheader;            ///< A cell of a row of units or dashes below the header.
  std::size_t columns = 0;
  /// How many empty cells may follow a row's columns, or how many unnamed columns it may lack:
  /// some programs end only the rows, or only the header, with a delimiter.
  std::size_t spare_cells = 0;
  std::size_t optional_columns = 0;

  /// How many rows after the skipped lines are not data.
  [[nodiscard]] std::size_t heading_rows() const {
    return (header.empty() ? 0 : 1) + (subheader.empty() ? 0 : 1);
  }
};

/// The names by which a header is recognised.
struct HeaderHints {
  std::vector<std::string> targets;  ///< All of these in one row make it the header.
  std::vector<std::string> columns;  ///< So do most of these.
  /// For a table of words alone, where nothing else tells: is its first row a header?
  bool presumed = true;
  bool further = false;  ///< The columns are known from another file.
};

/// For messages: "tabs", "';'".
[[nodiscard]] std::string name_of_delimiter(char delimiter);

/// Detects, from the file's first rows, what `spec` leaves open.
[[nodiscard]] Layout detect_layout(const std::filesystem::path& file, const DataSpec& spec,
                                   const HeaderHints& hints);

}  // namespace gpurun
