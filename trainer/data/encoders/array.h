#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/core/json.h"
#include "trainer/data/encoders/scaling.h"
#include "trainer/data/sources/array/array_reader.h"
#include "trainer/data/sources/sources.h"
#include "trainer/onnx/writer.h"

namespace gpurun {

struct Preprocessing;

/// A row of an array becomes the record's values, channels last. What they are stored as is the
/// `encoding` of the `Preprocessing`, which the functions below take for that reason.
struct ArrayEncoder {
  bool channels_first = false;    ///< The array's rows have their channels on the first axis.
  std::vector<Scaling> scalings;  ///< Of each channel; empty if the values are used as they are.

  /// Both take the whole of the stored preprocessing.
  void write(Json& json) const;
  [[nodiscard]] static ArrayEncoder read(const Json& json);
};

/// The shape and the encoding that suit the arrays of `sources`, without scalings. An array in
/// Fortran order is copied into `scratch_folder`.
[[nodiscard]] Preprocessing fit_array_shape(const DataRequest& request, const Sources& sources,
                                            const std::filesystem::path& scratch_folder);
/// Gives `preprocessing` a scaling for each channel, fitted to the rows that are not held out, if
/// the values of the array at `path` are too large, too small or too close to be learned as they
/// are.
void fit_array_scalings(const std::filesystem::path& path,
                        const std::filesystem::path& scratch_folder, const Holdout& holdout,
                        Preprocessing& preprocessing);

/// How the axes after the first are read. The vocabulary is left at 0.
[[nodiscard]] Shape input_shape_of(const ArrayReader& inputs, FirstLayer first_layer,
                                   bool channels_first);
/// The axes of a row of the array that the model is trained on, with one for its channels.
[[nodiscard]] std::vector<std::int64_t> saved_axes(const Preprocessing& preprocessing);
/// Refuses a value of the row last read that is no id below `vocabulary`.
[[nodiscard]] std::int32_t token_id(const ArrayReader& inputs, double value,
                                    std::int64_t vocabulary);
/// Whether such elements mean to the model what those of its training array did.
[[nodiscard]] bool takes_type(const Preprocessing& preprocessing, const ElementType& type);
/// Refuses an array of another shape or kind of element.
void check_array_inputs(const ArrayReader& inputs, const Preprocessing& preprocessing);
/// Reads as many of the array's rows as make one record.
void encode_array_row(ArrayReader& inputs, const Preprocessing& preprocessing,
                      std::span<std::byte> record);

/// Adds the input for arrays or images. Returns what the first layer takes, channels first.
/// `array_axes` are those of a row of the training array, if they are known: a weights file does
/// not say whether it had an axis for its one channel.
[[nodiscard]] std::string export_array(onnx::Writer& graph, const Preprocessing& preprocessing,
                                       const std::optional<onnx::Ints>& array_axes);

}  // namespace gpurun
