#pragma once

#include <optional>
#include <string>
#include <string_view>

// Every name that becomes part of a path in the cache, or of a URL, passes one of these first.
namespace gpurun::hub {

struct ModelName {
  std::string repository;  ///< "owner/name"
  std::string revision;    ///< A branch, a tag or a commit.
};

/// Reads `owner/name[@revision]`. Empty if the text is anything else.
[[nodiscard]] std::optional<ModelName> parse_model_name(std::string_view text);

/// Whether `name`, taken as a path from any folder, names something inside that folder.
[[nodiscard]] bool is_inner_path(std::string_view name);

/// Forty small hexadecimal digits.
[[nodiscard]] bool is_commit(std::string_view text);
/// Git's SHA-1 or LFS's SHA-256, in small hexadecimal digits.
[[nodiscard]] bool is_file_hash(std::string_view text);

/// With percent escapes. The characters of `kept` stay as they are.
[[nodiscard]] std::string url_encode(std::string_view text, std::string_view kept = "");

}  // namespace gpurun::hub
