#pragma once

#include <string>

#include "trainer/pretrained/families/encoder_block.h"

namespace gpurun::families {

/// An image as a class token and patches, with their positions. Those that were learned for another
/// grid are interpolated, if the family `interpolates`.
Value embed_patches(Builder& model, const std::string& name, const Value& image,
                    std::int64_t usual_patch, bool interpolates);
/// The block of a vision transformer, whose norms come first.
[[nodiscard]] EncoderBlock vision_block(const Builder& model, std::int64_t size, double epsilon);

}  // namespace gpurun::families
