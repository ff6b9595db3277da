#pragma once

#include <string>
#include <string_view>

namespace gpurun {

/// "PNG", "JPEG", "GIF", ... for a file that starts with these bytes; empty if it is no image.
[[nodiscard]] std::string_view image_format(std::string_view start);

/// Whether the name ends as an image's does.
[[nodiscard]] bool named_as_image(std::string_view name);

/// Whether the file is meant as an image, by its name or else by its first bytes. That includes
/// damaged files and formats that gpurun does not read, so that the decoder gets to name them.
[[nodiscard]] bool is_image(const std::string& path);

}  // namespace gpurun
