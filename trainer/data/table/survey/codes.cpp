#include "trainer/data/table/survey/codes.h"

#include <algorithm>

#include "trainer/data/table/survey/relay.h"

namespace gpurun {
namespace {

constexpr std::size_t kBytesInMemory = 4U << 20U;

}  // namespace

void Codes::append(const PackedCodes& packed) {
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

void Codes::clear() {
  entries_.clear();
  first_bytes_.clear();
  rows_ = 0;
  bytes_ = 0;
}

void Codes::load(const Entry& entry, std::size_t columns, PackedCodes& packed,
                 CodeBlock& block) const {
  const std::span<std::byte> bytes = packed.room_for(entry.rows, columns, entry.bytes);
  if (entry.start < first_bytes_.size()) {
    std::copy_n(first_bytes_.data() + entry.start, bytes.size(), bytes.data());
  } else {
    file_->read_at(static_cast<std::int64_t>(entry.start - first_bytes_.size()), bytes);
  }
  block.first_row = entry.first_row;
  packed.unpack(block);
}

void Codes::for_each(std::size_t columns,
                     const std::function<void(const CodeBlock&)>& visit) const {
  PackedCodes packed;
  CodeBlock block;
  for (const Entry& entry : entries_) {
    load(entry, columns, packed, block);
    visit(block);
  }
}

void Codes::relay(std::span<const BlockLeg> legs, const PreparationContext& context,
                  std::string_view activity) const {
  struct alignas(kCacheLine) Hand {
    const Entry* entry = nullptr;
    PackedCodes packed;
    CodeBlock block;
  };
  std::vector<Hand> hands(file_ ? relay_workers(context.threads) : 1);
  std::vector<Leg> steps = {{false, [&](int worker) {
                               Hand& hand = hands[worker];
                               load(*hand.entry, hand.entry->columns, hand.packed, hand.block);
                             }}};
  for (const BlockLeg& leg : legs) {
    steps.push_back({leg.in_order, [&](int worker) { leg.run(worker, hands[worker].block); }});
  }
  std::size_t next = 0;
  const auto fetch = [&](int worker) {
    if (next == entries_.size()) return false;
    hands[worker].entry = &entries_[next++];
    if (worker == 0 && context.progressed) {
      context.progressed({activity, hands[worker].entry->first_row, rows_});
    }
    return true;
  };
  run_relay(static_cast<int>(hands.size()), fetch, steps);
}

}  // namespace gpurun
