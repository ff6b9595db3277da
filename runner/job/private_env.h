#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "common/schema/node.h"

// The values of `env` may be secrets, and so may parts of a `command`. A stored job has
// `${private:N}` in their place, and they are in a file beside it that only its owner can read.
namespace gpurun {

/// `.job.env` for `job.yaml`.
[[nodiscard]] std::filesystem::path private_env_file(const std::filesystem::path& job);

/// Takes the values out of a job's document, and returns the text of the private file; empty if it
/// needs none. A value that only names a variable stays.
std::string hide_env(schema::Node& document);

/// Puts them back into the document that was read from `job`. Throws if one is not there.
void restore_env(schema::Node& document, const std::filesystem::path& job);

/// Whether the value of a swept key, which labels its trial, is by its name or form a credential.
[[nodiscard]] bool sweeps_a_secret(const schema::Node& swept);

/// A program's words, with `${NAME}` where it has printed the value of a variable of `env`.
[[nodiscard]] std::string without_values(std::string text,
                                         const std::map<std::string, std::string>& env);

}  // namespace gpurun
