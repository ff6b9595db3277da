#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/store/store_file.h"

namespace gpurun {

struct TrainingTable;

/// Reads the sources, fits the encoders to their training rows, and writes all rows to `store`.
void write_store(const DataRequest& request, const Sources& sources,
                 const std::filesystem::path& store);

/// That for each kind of source. A table is one of images if it `learns_from_listed_images`.
void prepare_arrays(const DataRequest& request, const Sources& sources,
                    const std::filesystem::path& store);
void prepare_image_folders(const DataRequest& request, const Sources& sources,
                           const std::filesystem::path& store);
void prepare_text_folders(const DataRequest& request, const Sources& sources,
                          const std::filesystem::path& store);
void prepare_table(const DataRequest& request, const Sources& sources,
                   const std::filesystem::path& store);
void prepare_image_table(const DataRequest& request, const Sources& sources,
                         const std::filesystem::path& store);
void prepare_language(const DataRequest& request, const Sources& sources,
                      const std::filesystem::path& store);

/// Refuses the keys, the models and the starting weights that do not go with a language model.
void check_language_job(const DataRequest& request);
/// Refuses the keys and the kinds of source that do not go with the request's pretrained model, or
/// that need one.
void check_pretrained(const DataRequest& request, SourceKind kind);
/// Refuses what `data.text` cannot say of a pretrained model's texts.
void check_text_keys(const DataRequest& request, const PretrainedInput& model,
                     const TextSpec& text);
/// `found` completes "and ...".
[[noreturn]] void refuse_for_pretrained(const DataRequest& request, const std::string& found);
[[nodiscard]] inline bool has_pretrained(const DataRequest& request, ShapeKind kind) {
  return request.pretrained && request.pretrained->shape.kind == kind;
}
[[nodiscard]] bool has_type(const DataSpec& spec, ColumnType type);
/// Whether a table's texts and images are inputs beside its other columns. They are if the job
/// gives one that type; and else unless it has layers of its own, or names one column as the only
/// input.
[[nodiscard]] bool mixes_inputs(const DataRequest& request);
/// For a text that is the only input: it is a sequence of tokens if the job has layers of its own
/// or says how to cut it, and else a bag.
[[nodiscard]] bool takes_text_as_bag(const DataRequest& request);
/// The column or the pair that a pretrained model reads if the job names none, judged by their
/// types and by the first rows.
[[nodiscard]] std::vector<std::string> find_text_columns(const DataRequest& request,
                                                         const Sources& sources);

/// Sets the `image_column` and the `examples` of sources that are tables, if the job or its
/// starting weights name such a column, or the first rows show one.
void find_listed_images(const DataRequest& request, Sources& sources);

/// Whether the model learns from the images in `sources.image_column`: the job, its starting
/// weights or its pretrained model ask for images, or the table has no other usable input. A table
/// that has both, and does not mix them, is refused until the job chooses.
[[nodiscard]] bool learns_from_listed_images(const DataRequest& request, const Sources& sources,
                                             const std::filesystem::path& scratch_folder);

/// Puts the fitted `preprocessing` into `dataset`, which has its target, and begins its store.
/// Packed records get room for the `longest` row only.
[[nodiscard]] StoreWriter begin_store(const std::filesystem::path& store,
                                      const Preprocessing& preprocessing, const RowCounts& rows,
                                      Dataset& dataset, std::int64_t longest = 0);

// Hashes for `SplitKeys::hash_inputs`, by which the copies of a row are found.

/// Reads `inputs` to its end.
[[nodiscard]] std::vector<std::uint64_t> hash_rows(ArrayReader& inputs);
/// Identifiers take no part, since a copy may have its own.
[[nodiscard]] std::vector<std::uint64_t> hash_inputs(const TrainingTable& train);
/// Of an image's bytes, or of a text without its case.
[[nodiscard]] std::vector<std::uint64_t> hash_files(std::span<const std::string> paths,
                                                    SourceKind kind, const DataRequest& request);

}  // namespace gpurun
