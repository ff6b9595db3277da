#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun {

/// "PNG", "JPEG", "GIF", ... for a file that starts with these bytes; empty if it is no image.
[[nodiscard]] std::string_view image_format(std::string_view start);

/// Whether the name ends as an image's does.
[[nodiscard]] bool named_as_image(std::string_view name);

/// Whether the file is meant as an image, by its name or else by its first bytes. That includes
/// damaged files and formats that gpurun does not read, so that the decoder gets to name them.
[[nodiscard]] bool is_image(const std::string& path);

struct ImageListing {
  std::vector<std::string> images;
  std::vector<std::string> others;  ///< Such as a README.
};

/// The paths of `files_under` the folder, in that order, divided by `is_image`.
[[nodiscard]] ImageListing list_images(const std::filesystem::path& folder);

}  // namespace gpurun
