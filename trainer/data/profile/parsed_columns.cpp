#include "trainer/data/profile/parsed_columns.h"

#include <array>
#include <bit>
#include <cstring>

#include "trainer/data/profile/pipeline.h"

namespace gpurun {
namespace {

constexpr std::array kPowers = {1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};
/// In place of the decimals, for a column that is kept as doubles.
constexpr std::int32_t kUnpacked = std::ssize(kPowers);
constexpr double kLargest = 2e9;
constexpr std::int32_t kGap = INT32_MIN;
constexpr std::int32_t kMinusZero = INT32_MIN + 1;

/// Two doubles that are computed with at once, and each exactly as it would be alone.
using Pair [[gnu::vector_size(2 * sizeof(double))]] = double;

/// The value at `index` and the next; or, at the end, that value twice.
Pair pair_at(std::span<const double> values, std::size_t index) {
  return Pair{values[index], values[index + 1 < values.size() ? index + 1 : index]};
}

/// All ones in a lane that is not NaN.
auto is_filled(Pair pair) {
  return pair == pair;  // NOLINT(misc-redundant-expression)
}

using Bits [[gnu::vector_size(sizeof(Pair))]] = std::uint64_t;

/// False unless all values are integers over `power`. There is room for one more of their `words`.
template <bool kWhole>
bool scale(std::span<const double> values, double power, std::int32_t* words) {
  // In a sum with this, a number's lowest bits are the nearest integer.
  constexpr double kRounder = 0x1.8p52;
  for (std::size_t i = 0; i < values.size(); i += 2) {
    const Pair value = pair_at(values, i);
    const Pair filled = is_filled(value) ? value : Pair{};
    const Pair scaled = kWhole ? filled : filled * power;
    const Pair rounded = (scaled + kRounder) - kRounder;
    const Pair restored = kWhole ? rounded : rounded / power;
    const Pair kept = scaled * scaled < kLargest * kLargest ? restored : Pair{};
    // Of equal numbers, only -0 and 0 differ in their bits.
    const Bits wrong = std::bit_cast<Bits>(kept) ^ std::bit_cast<Bits>(filled);
    const auto word = std::bit_cast<Bits>((is_filled(value) ? rounded : Pair{} + kGap) + kRounder);
    words[i] = static_cast<std::int32_t>(word[0]);
    words[i + 1] = static_cast<std::int32_t>(word[1]);
    if ((wrong[0] | wrong[1]) == 0) continue;
    for (std::size_t lane = 0; lane < 2; ++lane) {
      if (wrong[lane] == 0) continue;
      if (filled[lane] != 0) return false;
      words[i + lane] = kMinusZero;
    }
  }
  return true;
}

template <bool kWhole>
void restore(const std::int32_t* words, double power, std::span<double> values) {
  const auto restored = [power](Pair word) {
    const Pair value = word == kMinusZero ? -Pair{} : word;
    const Pair number = word == kGap ? Pair{} + NAN : value;
    return kWhole ? number : number / power;
  };
  std::size_t i = 0;
  for (; i + 1 < values.size(); i += 2) {
    using Words [[gnu::vector_size(2 * sizeof(std::int32_t))]] = std::int32_t;
    Words word;
    std::memcpy(&word, words + i, sizeof word);
    const Pair value = restored(__builtin_convertvector(word, Pair));
    std::memcpy(&values[i], &value, sizeof value);
  }
  if (i < values.size()) values[i] = restored(Pair{} + words[i])[0];
}

constexpr std::size_t kBytesInMemory = 4U << 20U;

}  // namespace

void PackedBlock::pack(const ColumnBlock& block) {
  rows_ = block.rows;
  columns_ = rows_ == 0 ? 0 : block.values.size() / rows_;
  // Growing would fill the words with zeros, so there is room for the worst case all along.
  words_.resize(std::max(words_.size(), columns_ * (1 + 2 * rows_)));
  std::int32_t* words = words_.data();
  for (std::size_t column = 0; column < columns_; ++column) {
    const std::span<const double> values = block.column(column);
    std::int32_t& decimals = *words++;
    decimals = 0;
    if (!scale<true>(values, 1, words)) {
      do {
        ++decimals;
      } while (decimals < kUnpacked && !scale<false>(values, kPowers[decimals], words));
    }
    if (decimals == kUnpacked) std::memcpy(words, values.data(), values.size_bytes());
    words += decimals == kUnpacked ? 2 * rows_ : rows_;
  }
  used_ = static_cast<std::size_t>(words - words_.data());
}

std::span<std::byte> PackedBlock::room_for(std::size_t rows, std::size_t columns,
                                           std::size_t bytes) {
  rows_ = rows;
  columns_ = columns;
  used_ = std::min(bytes / sizeof(std::int32_t), columns * (1 + 2 * rows));
  words_.resize(std::max(words_.size(), used_));
  return std::as_writable_bytes(std::span(words_).first(used_));
}

void PackedBlock::unpack(ColumnBlock& block) const {
  block.rows = rows_;
  block.values.resize(rows_ * columns_);
  const std::int32_t* words = words_.data();
  for (std::size_t column = 0; column < columns_; ++column) {
    const std::span<double> values = block.column(column);
    const std::int32_t decimals = *words++;
    if (decimals == kUnpacked) {
      std::memcpy(values.data(), words, values.size_bytes());
    } else if (decimals == 0) {
      restore<true>(words, 1, values);
    } else {
      restore<false>(words, kPowers[decimals], values);
    }
    words += decimals == kUnpacked ? 2 * rows_ : rows_;
  }
}

void ParsedColumns::append(const PackedBlock& packed) {
  if (packed.rows() == 0) return;
  const std::span<const std::byte> bytes = packed.bytes();
  if (bytes_ + bytes.size() <= kBytesInMemory) {
    first_bytes_.insert(first_bytes_.end(), bytes.begin(), bytes.end());
  } else {
    if (!file_) file_ = std::make_unique<TemporaryFile>(folder_);
    file_->write_at(static_cast<std::int64_t>(bytes_ - first_bytes_.size()), bytes);
  }
  entries_.push_back({rows_, packed.rows(), packed.columns(), bytes_, bytes.size()});
  rows_ += static_cast<std::int64_t>(packed.rows());
  bytes_ += bytes.size();
}

void ParsedColumns::clear() {
  entries_.clear();
  first_bytes_.clear();
  rows_ = 0;
  bytes_ = 0;
}

void ParsedColumns::load(const Entry& entry, std::size_t columns, PackedBlock& packed,
                         ColumnBlock& block) const {
  const std::span<std::byte> bytes = packed.room_for(entry.rows, columns, entry.bytes);
  if (entry.start < first_bytes_.size()) {
    std::copy_n(first_bytes_.data() + entry.start, bytes.size(), bytes.data());
  } else {
    file_->read_at(static_cast<std::int64_t>(entry.start - first_bytes_.size()), bytes);
  }
  block.first_row = entry.first_row;
  packed.unpack(block);
}

void ParsedColumns::for_each(std::size_t columns,
                             const std::function<void(const ColumnBlock&)>& visit) const {
  PackedBlock packed;
  ColumnBlock block;
  for (const Entry& entry : entries_) {
    load(entry, columns, packed, block);
    visit(block);
  }
}

void ParsedColumns::run_stages(std::span<const BlockStage> stages,
                               const PreparationContext& context, std::string_view activity) const {
  struct alignas(kCacheLine) Workspace {
    const Entry* entry = nullptr;
    PackedBlock packed;
    ColumnBlock block;
  };
  std::vector<Workspace> workspaces(file_ ? pipeline_workers(context.threads) : 1);
  std::vector<PipelineStage> steps = {{false, [&](int worker) {
                                         Workspace& workspace = workspaces[worker];
                                         load(*workspace.entry, workspace.entry->columns,
                                              workspace.packed, workspace.block);
                                       }}};
  for (const BlockStage& stage : stages) {
    steps.push_back(
        {stage.in_order, [&](int worker) { stage.run(worker, workspaces[worker].block); }});
  }
  std::size_t next = 0;
  const auto fetch = [&](int worker) {
    if (next == entries_.size()) return false;
    workspaces[worker].entry = &entries_[next++];
    if (worker == 0 && context.progressed) {
      context.progressed({activity, workspaces[worker].entry->first_row, rows_});
    }
    return true;
  };
  run_pipeline(static_cast<int>(workspaces.size()), fetch, steps);
}

}  // namespace gpurun
