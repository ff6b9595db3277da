#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <optional>
#include <string_view>
#include "common/core/json.h"
#include "trainer/data/dataset.h"
#include "trainer/data/sources/image/decoder.h"
#include "trainer/onnx/writer.h"

namespace gpurun {

/// An image file becomes bytes: upright, opaque, and stretched or framed to the model's input. From
/// there on it is like a row of an array of pixels.
struct ImageEncoder {
  std::string column;  ///< Of the table that listed the files, if one did.
  ImageTones tones;
  std::optional<ImageFraming> framing;  ///< A pretrained model's.

  /// `bytes` are the content of the file `name`.
  void encode(std::string_view bytes, const std::string& name, const Shape& shape,
              std::span<std::byte> record) const;
  /// Decodes each file into the start of its place in `records`, as `for_each_file` does its work.
  /// The records of those that fail are left undefined.
  [[nodiscard]] std::vector<Diagnosis> encode(
      std::span<const std::string> paths, const Shape& shape, std::span<std::byte> records,
      std::size_t record_bytes, int threads,
      const std::function<void(std::int64_t)>& progressed = {}) const;

  /// Both take the whole of the stored preprocessing.
  void write(Json& json) const;
  [[nodiscard]] static ImageEncoder read(const Json& json);

  /// Adds `port` as an input, with the type of the samples and their meaning before its own.
  /// Returns them from 0 to 1.
  [[nodiscard]] std::string export_to(onnx::Writer& graph, onnx::Port port) const;
};

struct Preprocessing;

/// Settles the size and channels of the records: those of the starting weights, or the job's, or a
/// pretrained model's, or else what suits a sample of the training files. Fits the tones, and sets
/// the resolved `image` of `dataset`. `column` is as in `ImageEncoder`.
[[nodiscard]] Preprocessing fit_images(const DataRequest& request,
                                       std::span<const std::string> paths, std::string column,
                                       Dataset& dataset);

/// One of the training files that are looked at before all are decoded.
struct SampledImage {
  std::string path;
  ImageHeader header;
};

/// The tones that keep visible what the training files at `paths` show, in records of `shape`.
/// The `earlier` encoder's are kept as far as they do that.
[[nodiscard]] ImageTones fit_tones(const DataRequest& request, std::span<const std::string> paths,
                                   std::span<const SampledImage> sample, const Shape& shape,
                                   const ImageEncoder& earlier);

}  // namespace gpurun
