#include "trainer/data/language/corpus.h"

#include <fmt/core.h>

#include <algorithm>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/byte_stream.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/for_each_file.h"

namespace gpurun {
namespace {

constexpr std::size_t kWaitingBytes = 8U << 20U;
/// A word that first occurs when so many others have is too rare for a vocabulary.
constexpr std::size_t kMostUnitBytes = 128U << 20U;
constexpr std::int64_t kIdBytes = sizeof(std::int32_t);

bool is_marked(std::int32_t id) { return (id & kMarked) != 0; }

std::size_t bytes_of(const Example& example) {
  std::size_t bytes = example.where.size() + example.before.size() + example.text.size();
  for (const ChatMessage& message : example.messages)
    bytes += sizeof message + message.content.size();
  return bytes;
}

}  // namespace

Corpus::Corpus(const LanguageEncoder& encoder, std::int64_t length, bool learns_units,
               std::int64_t bytes, const DataRequest& request,
               const std::filesystem::path& scratch_folder)
    : encoder_(encoder),
      request_(request),
      length_(length),
      learns_units_(learns_units),
      bytes_(bytes),
      spill_(scratch_folder) {}

void Corpus::read(Split source, std::span<const std::filesystem::path> files) {
  Part& into = parts_[static_cast<std::size_t>(source)];
  into.start = spilled_;
  std::size_t waiting_bytes = 0;
  const TakeExample take = [&](Example example) {
    check_kind(example);
    example.position += closed_bytes_;
    waiting_bytes += sizeof(Waiting) + bytes_of(example);
    waiting_.push_back({std::move(example)});
    if (waiting_bytes < kWaitingBytes) return;
    flush(into);
    waiting_bytes = 0;
  };
  for (const std::filesystem::path& file : files) {
    if (named_as_table(file) || named_as_json(file)) {
      read_rows(file, request_, take);
    } else {
      read_plain_text(file, request_.spec.encoding.value_or(""), encoder_, take);
    }
    closed_bytes_ += ByteStream(file).size();
  }
  flush(into);
}

void Corpus::check_kind(const Example& example) {
  constexpr std::array kKinds = {"a text", "a prompt with its completion", "a chat"};
  if (kind_ == example.kind) return;
  if (kind_) {
    refuse_data(
        example.where,
        fmt::format("this is {}, and {} is {}", kKinds[static_cast<std::size_t>(example.kind)],
                    first_where_, kKinds[static_cast<std::size_t>(*kind_)]),
        "give all of a job's data in one of these forms");
  }
  if (example.kind == Example::Kind::chat && encoder_.chat_template().empty()) {
    refuse_data(
        example.where,
        fmt::format("this is a chat, and {} has no chat template to lay it out",
                    request_.pretrained ? request_.pretrained->name : "the model"),
        "set `model.pretrained` to a model that was made for chats, often named Instruct; or "
        "give the rows as `prompt` and `completion`");
  }
  kind_ = example.kind;
  first_where_ = example.where;
}

void Corpus::tokenize(Waiting& waiting) const {
  const Example& example = waiting.example;
  std::vector<std::int32_t>& ids = waiting.ids;
  Dictionary* const met = learns_units_ ? &waiting.met : nullptr;
  if (example.kind == Example::Kind::chat) {
    // The token beyond the row shows that it is cut.
    ids = encoder_.mark_answers(example.messages, length_ + 2);
  } else if (example.kind == Example::Kind::completion) {
    ids = met ? encoder_.encode_text(example.before, met) : encoder_.encode_prompt(example.before);
    if (ids.empty()) ids.push_back(encoder_.end_token());
    for (const std::int32_t id : encoder_.encode_text(example.text, met))
      ids.push_back(id | kMarked);
    ids.push_back(encoder_.end_token() | kMarked);
  } else {
    // A tokenizer may treat the start of a text apart, so a later part must not be one.
    ids = encoder_.encode_text(example.before + example.text, met);
    const std::size_t known = encoder_.encode_text(example.before, met).size();
    ids.erase(ids.begin(), ids.begin() + std::min(known, ids.size()));
  }
}

void Corpus::adopt_units(Waiting& waiting) {
  std::vector<std::int32_t> shared = {LanguageEncoder::kUnknown, LanguageEncoder::kEnd};
  for (std::int32_t own = 0; own < waiting.met.size(); ++own) {
    const std::string_view unit = waiting.met[own];
    const std::int32_t id = met_.bytes() < kMostUnitBytes ? met_.add(unit) : met_.find(unit);
    shared.push_back(id == Dictionary::kAbsent ? LanguageEncoder::kUnknown
                                               : LanguageEncoder::kFirstUnit + id);
  }
  for (std::int32_t& id : waiting.ids) id = shared[id & ~kMarked] | (id & kMarked);
}

void Corpus::join_text(const Waiting& waiting, std::vector<std::int32_t>& ids) {
  if (!within_text_ && !waiting.ids.empty()) {
    for (const std::int32_t id : encoder_.opening()) ids.push_back(id | kMarked);
    within_text_ = true;
  }
  for (const std::int32_t id : waiting.ids) ids.push_back(id | kMarked);
  if (within_text_ && waiting.example.ends) {
    ids.push_back(encoder_.end_token() | kMarked);
    within_text_ = false;
  }
}

void Corpus::add_answer(Waiting& waiting, Part& into, std::vector<std::int32_t>& ids) const {
  const bool cut = std::ssize(waiting.ids) > length_ + 1;
  if (cut) waiting.ids.resize(length_ + 1);
  ++into.tally.examples;
  if (std::ranges::none_of(waiting.ids, is_marked)) {
    if (into.tally.lost++ == 0) into.tally.first_lost = waiting.example.where;
    return;
  }
  if (cut) ++into.tally.cut;
  into.sizes.push_back(static_cast<std::int32_t>(waiting.ids.size()));
  ids.insert(ids.end(), waiting.ids.begin(), waiting.ids.end());
}

void Corpus::flush(Part& into) {
  const auto work = [&](std::size_t i) {
    try {
      tokenize(waiting_[i]);
    } catch (const Error& error) {
      Diagnosis problem = error.diagnoses().front();
      problem.cause = fmt::format("{}: {}", problem.where, problem.cause);
      problem.where = waiting_[i].example.where;
      throw Error(problem);
    }
  };
  const PreparationContext& context = request_.context;
  const auto progressed = [&](std::int64_t done) {
    if (!context.progressed) return;
    context.progressed({"tokenizing texts", waiting_[done - 1].example.position,
                        std::max<std::int64_t>(bytes_, 1)});
  };
  const std::vector<Diagnosis> problems =
      for_each_file(waiting_.size(), context.threads, work, progressed);
  if (!problems.empty()) throw Error(problems.front());

  std::vector<std::int32_t> ids;
  for (Waiting& waiting : waiting_) {
    if (learns_units_) adopt_units(waiting);
    if (kind_ == Example::Kind::text) {
      join_text(waiting, ids);
    } else {
      add_answer(waiting, into, ids);
    }
  }
  waiting_.clear();
  spill_.write_at(spilled_ * kIdBytes, std::as_bytes(std::span(ids)));
  spilled_ += std::ssize(ids);
  into.tokens += std::ssize(ids);
}

std::int64_t Corpus::rows(Split source) const {
  const Part& of = part(source);
  if (kind_ != Example::Kind::text) return std::ssize(of.sizes);
  return of.tokens < 2 ? 0 : (of.tokens - 2) / length_ + 1;
}

std::int64_t Corpus::longest() const {
  std::int64_t most = 0;
  for (const Part& of : parts_) {
    most = std::max<std::int64_t>(most, of.sizes.empty() ? of.tokens : std::ranges::max(of.sizes));
  }
  return std::min(most - 1, length_);
}

void Corpus::for_each_row(Split source, const TakeRow& take) const {
  const Part& of = part(source);
  const bool windows = kind_ == Example::Kind::text;
  std::vector<std::int32_t> ids;
  std::int64_t at = 0;
  for (std::int64_t row = 0, count = rows(source); row < count; ++row) {
    ids.resize(windows ? std::min(length_ + 1, of.tokens - at) : of.sizes[row]);
    spill_.read_at((of.start + at) * kIdBytes, std::as_writable_bytes(std::span(ids)));
    at += windows ? length_ : std::ssize(ids);
    ids.front() &= ~kMarked;
    take(row, ids);
  }
}

}  // namespace gpurun
