#include "trainer/data/sources/parquet/arrow_schema.h"

#include <algorithm>
#include <array>

#include "trainer/data/sources/table/row_reader.h"

namespace gpurun {
namespace {

/// Finds values in a FlatBuffer. Whatever lies outside it is 0.
struct FlatBuffer {
  std::string_view bytes;

  [[nodiscard]] std::uint32_t number(std::size_t at, std::size_t size) const {
    std::uint32_t value = 0;
    if (at >= bytes.size() || size > bytes.size() - at) return value;
    while (size-- > 0) value = value << 8U | static_cast<unsigned char>(bytes[at + size]);
    return value;
  }
  /// Where the reference at `at` leads.
  [[nodiscard]] std::size_t follow(std::size_t at) const { return at + number(at, 4); }
  /// Where a table has its field of this index; past the end if it has none.
  [[nodiscard]] std::size_t field(std::size_t table, std::size_t index) const {
    const std::size_t layout = table - static_cast<std::int32_t>(number(table, 4));
    const std::size_t entry = 4 + 2 * index;
    const std::size_t offset = entry < number(layout, 2) ? number(layout + entry, 2) : 0;
    return offset == 0 ? bytes.size() : table + offset;
  }
};

}  // namespace

std::vector<std::int64_t> duration_units(std::string_view message) {
  // The indices in Arrow's Message.fbs and Schema.fbs.
  constexpr std::size_t kHeaderOfMessage = 2;
  constexpr std::size_t kFieldsOfSchema = 1;
  constexpr std::size_t kKindOfField = 2;
  constexpr std::size_t kTypeOfField = 3;
  constexpr std::uint32_t kDuration = 18;
  constexpr auto kTicks = std::to_array<std::int64_t>({1, 1000, 1'000'000, 1'000'000'000});

  // Its size comes first, and in later versions a mark before that.
  const std::size_t prefix = message.starts_with("\xff\xff\xff\xff") ? 8 : 4;
  const FlatBuffer buffer{message.substr(std::min(prefix, message.size()))};
  const std::size_t schema = buffer.follow(buffer.field(buffer.follow(0), kHeaderOfMessage));
  const std::size_t fields = buffer.follow(buffer.field(schema, kFieldsOfSchema));
  std::vector<std::int64_t> units(std::min<std::size_t>(buffer.number(fields, 4), kMostColumns));
  for (std::size_t i = 0; i < units.size(); ++i) {
    const std::size_t field = buffer.follow(fields + 4 + 4 * i);
    if (buffer.number(buffer.field(field, kKindOfField), 1) != kDuration) continue;
    const std::size_t unit = buffer.field(buffer.follow(buffer.field(field, kTypeOfField)), 0);
    // Milliseconds are the default, which is not stored.
    units[i] = kTicks[unit == buffer.bytes.size() ? 1 : buffer.number(unit, 2) % kTicks.size()];
  }
  return units;
}

}  // namespace gpurun
