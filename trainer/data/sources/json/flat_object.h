#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/sources/table/typed_row.h"

namespace gpurun {

/// A JSON object as the cells of a row. The keys of an object within it are joined to its own, as
/// in "address.city", and a list is one cell, with "; " between its values.
class FlatObject {
 public:
  struct Field {
    std::string_view key;
    std::string_view value;  ///< Empty for null. A number is as it is written.
    CellType type;
  };

  /// False if `text` is not valid JSON.
  [[nodiscard]] bool parse(std::string_view text);

  [[nodiscard]] std::size_t size() const { return ends_.size(); }
  /// Valid until the next `parse`.
  [[nodiscard]] Field operator[](std::size_t index) const;
  /// Whether the object looks like a whole table: it has nothing but objects and lists, or a list
  /// of several objects.
  [[nodiscard]] bool holds_rows() const { return size() > 0 && (!has_plain_ || listed_ > 1); }

 private:
  class Events;
  struct Ends {
    std::size_t key;
    std::size_t value;
    CellType type;
  };

  std::string text_;  ///< Each key, and then its value.
  std::vector<Ends> ends_;
  bool has_plain_ = false;
  std::size_t listed_ = 0;  ///< The objects in lists.
};

}  // namespace gpurun
