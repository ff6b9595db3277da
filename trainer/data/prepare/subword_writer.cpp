#include "trainer/data/prepare/subword_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "trainer/data/prepare/prepare.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/for_each_file.h"
#include "trainer/data/tokenizers/subword/subword_tokenizer.h"

namespace gpurun {
namespace {

constexpr std::size_t kWaitingTextBytes = 8U << 20U;
/// A thread takes so many at once.
constexpr std::size_t kTextsPerTask = 16;

/// The id that WordPiece or SentencePiece has for what it cannot spell; else -1.
TokenId unknown_id(const SubwordTokenizer& tokenizer) {
  return tokenizer.id_of("[UNK]").value_or(tokenizer.id_of("<unk>").value_or(-1));
}

}  // namespace

SubwordWriter::SubwordWriter(std::filesystem::path store, const Preprocessing& preprocessing,
                             const RowCounts& counts, const DataRequest& request,
                             const Dataset& dataset)
    : store_(std::move(store)),
      preprocessing_(preprocessing),
      encoder_(preprocessing.subwords.value()),
      counts_(counts),
      context_(request.context),
      where_(request.places.of("data.train")),
      target_values_(dataset.target.stored_values()),
      further_values_(preprocessing.format().further.bytes() / sizeof(std::int32_t)),
      spill_(store_.parent_path()) {}

std::span<std::byte> SubwordWriter::add(std::span<const std::string_view> texts, std::string where,
                                        Split split) {
  if (bytes_ >= kWaitingTextBytes) flush();
  Row& row = rows_.emplace_back(Row{.where = std::move(where), .split = split});
  std::ranges::copy(texts, row.texts.begin());
  bytes_ += sizeof row + row.where.size() + row.texts[0].size() + row.texts[1].size();
  bytes_ += further_values_ * sizeof(std::int32_t);
  targets_.resize(rows_.size() * target_values_);
  further_.resize(rows_.size() * further_values_);
  return std::as_writable_bytes(std::span(targets_).last(target_values_));
}

std::span<std::byte> SubwordWriter::further() {
  return std::as_writable_bytes(std::span(further_).last(further_values_));
}

void SubwordWriter::tokenize() {
  const auto work = [&](std::size_t task) {
    for (std::size_t i = task * kTextsPerTask;
         i < std::min((task + 1) * kTextsPerTask, rows_.size()); ++i) {
      Row& row = rows_[i];
      const std::array<std::string_view, 2> texts = {row.texts[0], row.texts[1]};
      row.tokens = encoder_.tokens_of(std::span(texts).first(encoder_.columns.size()), row.where);
    }
  };
  const std::int64_t total = std::reduce(counts_.begin(), counts_.end());
  const auto progressed = [&](std::int64_t tasks) {
    const auto rows =
        std::min<std::int64_t>(tasks * std::int64_t{kTextsPerTask}, std::ssize(rows_));
    if (context_.progressed) context_.progressed({"tokenizing texts", done_ + rows, total});
  };
  const std::vector<Diagnosis> problems = for_each_file(
      (rows_.size() + kTextsPerTask - 1) / kTextsPerTask, context_.threads, work, progressed);
  if (!problems.empty()) throw Error(problems.front());
  done_ += std::ssize(rows_);
}

void SubwordWriter::flush() {
  const TokenId unknown = unknown_id(encoder_.tokenizer());
  tokenize();
  std::vector<std::int32_t> values;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    const Row& row = rows_[i];
    const std::vector<std::int32_t>& ids = row.tokens.ids;
    Tally& tally = tallies_[static_cast<std::size_t>(row.split)];
    if (row.tokens.cut) ++tally.cut;
    if (row.texts[0].empty() && row.texts[1].empty()) ++tally.empty;
    tally.tokens += std::ssize(ids);
    tally.unknown +=
        std::ranges::count(ids, unknown, [](std::int32_t id) { return id & ~kMarked; });
    longest_ = std::max(longest_, std::ssize(ids));

    values.push_back(static_cast<std::int32_t>(row.split));
    values.push_back(static_cast<std::int32_t>(ids.size()));
    values.insert(values.end(), ids.begin(), ids.end());
    const auto target = std::span(targets_).subspan(i * target_values_, target_values_);
    values.insert(values.end(), target.begin(), target.end());
    const auto further = std::span(further_).subspan(i * further_values_, further_values_);
    values.insert(values.end(), further.begin(), further.end());
  }
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  spill_.write_at(batch_ends_.back(), bytes);
  batch_ends_.push_back(batch_ends_.back() + std::ssize(bytes));
  rows_.clear();
  bytes_ = 0;
}

void SubwordWriter::report(Dataset& dataset) const {
  std::int64_t cut = 0;
  for (const Split split : kSplits) {
    const Tally& tally = tallies_[static_cast<std::size_t>(split)];
    const std::int64_t rows = counts_[static_cast<std::size_t>(split)];
    const std::string_view name = split == Split::train ? "training" : name_of(split);
    cut += tally.cut;
    if (2 * tally.empty > rows) {
      dataset.warnings.push_back(
          {"mostly_padding",
           fmt::format("{}% of the {} texts are empty", 100 * tally.empty / rows, name),
           "check the files, and `data.text.column`"});
    } else if (2 * tally.unknown > tally.tokens) {
      dataset.warnings.push_back(
          {"mostly_unknown",
           fmt::format("{}% of the tokens in the {} texts are not in the model's vocabulary",
                       100 * tally.unknown / tally.tokens, name),
           "choose a model that knows their language"});
    }
  }
  if (cut == 0) return;
  dataset.notices.push_back(
      {"texts_cut",
       fmt::format("{} of {} cut to {}", format_count(cut),
                   pluralize(done_, encoder_.takes_pairs() ? "pair" : "text"),
                   pluralize(encoder_.length, "token")),
       "the model sees only their start; `data.text.length` may go up to the model's own limit"});
}

void SubwordWriter::finish(Dataset& dataset) {
  flush();
  if (tallies_.front().empty == counts_.front()) {
    refuse_data(where_, "all training texts are empty", "check the files, and `data.text.column`");
  }
  report(dataset);
  StoreWriter writer = begin_store(store_, preprocessing_, counts_, dataset, longest_);
  std::vector<std::int32_t> values;
  for (std::size_t batch = 1; batch < batch_ends_.size(); ++batch) {
    values.resize((batch_ends_[batch] - batch_ends_[batch - 1]) / sizeof(std::int32_t));
    spill_.read_at(batch_ends_[batch - 1], std::as_writable_bytes(std::span(values)));
    for (std::span<const std::int32_t> rest = values; !rest.empty();) {
      const StoreWriter::Row record = writer.add_row(static_cast<Split>(rest[0]));
      const std::span<const std::int32_t> ids = rest.subspan(2, rest[1]);
      rest = rest.subspan(2 + ids.size());
      put_packed(ids, record.input);
      std::ranges::copy(std::as_bytes(rest.first(target_values_)), record.target.begin());
      const auto further = std::as_bytes(rest.subspan(target_values_, further_values_));
      std::ranges::copy(further, record.input.last(further.size()).begin());
      rest = rest.subspan(target_values_ + further_values_);
    }
  }
  writer.finish(dataset);
}

}  // namespace gpurun
