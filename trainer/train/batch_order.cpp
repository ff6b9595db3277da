#include "trainer/train/batch_order.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace gpurun {
namespace {

struct Half {
  std::size_t room = 0;
  std::int64_t tokens = 0;
  std::vector<std::uint32_t> rows;
};

/// The longest rows come first, and still do within each half.
void halve(const Records& records, std::span<std::uint32_t> rows) {
  if (rows.size() <= 2) return;
  Half first{.room = (rows.size() + 1) / 2};
  Half second{.room = rows.size() / 2};
  for (const std::uint32_t row : rows) {
    const bool to_second = first.rows.size() == first.room ||
                           (second.rows.size() < second.room && second.tokens < first.tokens);
    Half& half = to_second ? second : first;
    half.rows.push_back(row);
    half.tokens += records.length(row);
  }
  std::ranges::copy(second.rows, std::ranges::copy(first.rows, rows.begin()).out);
  halve(records, rows.first(first.room));
  halve(records, rows.last(second.room));
}

}  // namespace

void even_out_tokens(const Records& records, std::span<std::uint32_t> rows) {
  std::ranges::sort(rows, {},
                    [&](std::uint32_t row) { return std::pair(-records.length(row), row); });
  halve(records, rows);
}

}  // namespace gpurun
