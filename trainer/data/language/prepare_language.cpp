#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "trainer/data/encoders/record.h"
#include "trainer/data/language/corpus.h"
#include "trainer/data/prepare/prepare.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/byte_stream.h"
#include "trainer/data/sources/file_types.h"

namespace gpurun {
namespace {

constexpr std::int64_t kPretrainedLength = 1024;
constexpr std::int64_t kOwnLength = 128;
constexpr std::int64_t kMostUnits = 20'000;

/// Refuses keys that none of the files has a use for. Returns the size of them all.
std::int64_t check_files(const DataRequest& request, const Sources& sources) {
  std::int64_t bytes = 0;
  bool delimited = false;
  bool workbooks = false;
  bool rows = false;
  for (const SourceSpec& source : sources.by_split) {
    for (const std::filesystem::path& file : source.files) {
      require_regular_file(file);
      bytes += ByteStream(file).size();
      const std::optional<TableFormat> format = table_format_named(file);
      workbooks = workbooks || format == TableFormat::workbook;
      delimited = delimited || format == TableFormat::delimited;
      rows = rows || format;
    }
  }
  const DataSpec& spec = request.spec;
  const bool tables = delimited || workbooks;
  const auto keys = std::to_array<std::pair<const char*, bool>>({
      {"data.sheet", !workbooks && spec.sheet},
      {"data.columns", !tables && !spec.columns.empty()},
      {"data.delimiter", !delimited && spec.delimiter},
      {"data.header", !tables && spec.header},
      {"data.skip_rows", !tables && spec.skip_rows},
      {"data.text.column", !rows && spec.text && !spec.text->column.empty()},
  });
  for (const auto& [key, unused] : keys) {
    if (!unused) continue;
    refuse_key(request.places.of(key),
               rows ? fmt::format("`{}` is for tables of another format than the data's", key)
                    : fmt::format("`{}` is for tables, and the data is plain text", key),
               "remove it; a table's name ends in .csv or .tsv");
  }
  return bytes;
}

/// The tokens and the length of the starting weights, which the job may only repeat or shorten.
Preprocessing inherit_language(const DataRequest& request, const TextSpec& text) {
  const std::string where = request.places.of("model.weights");
  Preprocessing inherited = read_preprocessing(request.inherited_preprocessing, where);
  const LanguageEncoder& language = inherited.language.value();
  const auto keys = std::to_array<std::pair<const char*, bool>>({
      {"data.text.unit", text.unit && text.unit != language.unit()},
      {"data.text.vocabulary", text.vocabulary && text.vocabulary < language.vocabulary()},
      {"data.text.length", text.length > inherited.input.width},
  });
  for (const auto& [key, differs] : keys) {
    if (!differs) continue;
    refuse_key(
        request.places.of(key),
        fmt::format("`{}` does not fit the starting weights, which take {} of their own {}", key,
                    pluralize(inherited.input.width, "token"), format_count(language.vocabulary())),
        "remove it, or train without `model.weights`");
  }
  inherited.input.width = text.length.value_or(inherited.input.width);
  return inherited;
}

/// A model that is trained from nothing has no vocabulary yet.
Preprocessing start_language(const DataRequest& request, const TextSpec& text) {
  if (const auto& model = request.pretrained) {
    return language_preprocessing(
        LanguageEncoder(*model),
        text.length.value_or(std::min(model->shape.width, kPretrainedLength)));
  }
  if (!request.inherited_preprocessing.empty()) return inherit_language(request, text);
  return language_preprocessing({text.unit.value_or(TextSpec::Unit::character), {}},
                                text.length.value_or(kOwnLength));
}

/// Refuses a split that is left without rows, and tells of the examples that the length has cut.
void report_split(const Corpus& corpus, Split source, std::int64_t length,
                  const DataRequest& request, Dataset& dataset) {
  constexpr const char* kRaise = "raise `data.text.length`, up to the model's own limit";
  const Corpus::Tally& tally = corpus.tally(source);
  const std::string where = request.places.of(fmt::format("data.{}", name_of(source)));
  const std::string rows = pluralize(
      tally.examples, fmt::format("{} row", source == Split::train ? "training" : name_of(source)));
  if (corpus.rows(source) == 0 && tally.lost > 0) {
    refuse_data(where,
                fmt::format("in {}, no answer begins within the length of {}", rows,
                            pluralize(length, "token")),
                kRaise);
  }
  if (corpus.rows(source) == 0) refuse_data(where, "the files hold no text", "check the files");
  if (corpus.rows(source) > kMostRows) {
    refuse_data(where, fmt::format("the files give more than {}", pluralize(kMostRows, "row")),
                "raise `data.text.length`, or use fewer files");
  }
  if (tally.lost > 0) {
    dataset.warnings.push_back(
        {"answers_lost",
         fmt::format(
             "{} of {} left out, since no answer begins within the length of {}; the first is {}",
             format_count(tally.lost), rows, pluralize(length, "token"), tally.first_lost),
         kRaise});
  }
  if (tally.cut > 0) {
    dataset.notices.push_back({"texts_cut",
                               fmt::format("{} of {} cut to {}", format_count(tally.cut), rows,
                                           pluralize(length, "token")),
                               kRaise});
  }
}

Holdout hold_out(const Corpus& corpus, const DataRequest& request, Dataset& dataset) {
  SplitKeys keys{.rows = corpus.rows(Split::train)};
  if (corpus.kind() != Example::Kind::text) {
    keys.hash_inputs = [&] {
      std::vector<std::uint64_t> hashes;
      corpus.for_each_row(Split::train, [&](std::int64_t, std::span<std::int32_t> ids) {
        hashes.push_back(XXH3_64bits(ids.data(), ids.size_bytes()));
      });
      return hashes;
    };
  }
  return choose_holdout(request, keys, dataset);
}

/// The most frequent characters or words of the rows that are trained on.
Dictionary choose_units(const Corpus& corpus, const Holdout& holdout, const TextSpec& text,
                        const DataRequest& request) {
  constexpr std::int32_t kFirst = LanguageEncoder::kFirstUnit;
  const bool windows = corpus.kind() == Example::Kind::text;
  std::vector<std::int64_t> counts(corpus.met().size());
  corpus.for_each_row(Split::train, [&](std::int64_t row, std::span<std::int32_t> ids) {
    if (holdout.held[row]) return;
    const bool counted = windows && row > 0 && !holdout.held[row - 1];
    for (const std::int32_t id : ids.subspan(counted ? 1 : 0)) {
      if ((id & ~kMarked) >= kFirst) ++counts[(id & ~kMarked) - kFirst];
    }
  });
  // A word that occurs once may be a name or a card's number, and the model is passed on.
  const bool repeats = std::ranges::any_of(counts, [](std::int64_t count) { return count > 1; });
  const std::int64_t least = text.unit == TextSpec::Unit::word && repeats ? 2 : 1;
  Dictionary units;
  for (const std::int32_t id :
       corpus.met().most_frequent(counts, least, text.vocabulary.value_or(kMostUnits) - kFirst)) {
    units.add(corpus.met()[id]);
  }
  if (units.size() == 0)
    refuse_data(request.places.of("data.train"), "all training texts are empty", "check the files");
  return units;
}

/// For each id of the corpus, that in the vocabulary.
std::vector<std::int32_t> final_ids(const Dictionary& met, const Dictionary& units) {
  std::vector<std::int32_t> ids = {LanguageEncoder::kUnknown, LanguageEncoder::kEnd};
  for (std::int32_t i = 0; i < met.size(); ++i) {
    const std::int32_t id = units.find(met[i]);
    ids.push_back(id == Dictionary::kAbsent ? LanguageEncoder::kUnknown
                                            : LanguageEncoder::kFirstUnit + id);
  }
  return ids;
}

/// `renumbered` is empty if the corpus has the final ids.
void write_rows(const Corpus& corpus, const Holdout& holdout,
                std::span<const std::int32_t> renumbered, StoreWriter& writer) {
  for (const Split source : kSplits) {
    corpus.for_each_row(source, [&](std::int64_t row, std::span<std::int32_t> ids) {
      std::int32_t marked = 0;
      for (std::int32_t& id : ids) {
        if (!renumbered.empty()) id = renumbered[id & ~kMarked] | (id & kMarked);
        if ((id & kMarked) != 0) ++marked;
      }
      const StoreWriter::Row record =
          writer.add_row(source == Split::train ? holdout.split_of(row) : source);
      put_packed(ids, record.input);
      // The last token is only predicted.
      put_value(record.input, 0, static_cast<std::int32_t>(ids.size() - 1));
      put_value(record.target, 0, marked);
    });
  }
}

}  // namespace

void prepare_language(const DataRequest& request, const Sources& sources,
                      const std::filesystem::path& store) {
  const std::int64_t bytes = check_files(request, sources);
  const TextSpec text = request.spec.text.value_or(TextSpec{});
  Preprocessing preprocessing = start_language(request, text);
  const std::int64_t length = preprocessing.input.width;
  const LanguageEncoder encoder = preprocessing.language.value();
  // What is wrong with a tokenizer is no fault of the first row.
  static_cast<void>(encoder.end_token());
  const bool learns_units = !request.pretrained && request.inherited_preprocessing.empty();

  Dataset dataset{.target = {.task = Task::language_model}};
  Corpus corpus(encoder, length, learns_units, bytes, request, store.parent_path());
  for (const Split source : kSplits) {
    if (!sources[source].given()) continue;
    corpus.read(source, sources[source].files);
    report_split(corpus, source, length, request, dataset);
  }
  const Holdout holdout = hold_out(corpus, request, dataset);
  std::vector<std::int32_t> renumbered;
  if (learns_units) {
    Dictionary units = choose_units(corpus, holdout, text, request);
    renumbered = final_ids(corpus.met(), units);
    preprocessing = language_preprocessing({encoder.unit().value(), std::move(units)}, length);
  }
  preprocessing.language.value().set_trained_on_chats(corpus.kind() == Example::Kind::chat);
  dataset.resolved.text = {.column = text.column, .unit = encoder.unit(), .length = length};
  if (encoder.unit()) dataset.resolved.text->vocabulary = preprocessing.input.vocabulary;

  const RowCounts counts = {corpus.rows(Split::train) - holdout.count,
                            corpus.rows(Split::validation) + holdout.count,
                            corpus.rows(Split::test)};
  StoreWriter writer = begin_store(store, preprocessing, counts, dataset, corpus.longest());
  write_rows(corpus, holdout, renumbered, writer);
  writer.finish(dataset);
}

}  // namespace gpurun
