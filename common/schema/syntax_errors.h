#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "common/schema/parse.h"

// Broken YAML, in a user's words.
namespace gpurun::schema {

constexpr const char* kQuoteIt =
    "put quotes around a value that starts with a sign such as * & ! ? % @ or a comma, that holds "
    "`: `, or that holds ? or braces inside [ ] or { }";

[[noreturn]] void refuse(std::string where, std::string cause, std::string remedy);

/// Refuses the characters that yaml-cpp would misread, or blame on something else.
void refuse_stray_characters(std::string_view text, const Origin& origin);

/// Throws what yaml-cpp's `complaint` about `offset` means. `reached` is the offset of the last
/// value that it read.
[[noreturn]] void explain_syntax(const std::string& complaint, std::size_t offset,
                                 std::size_t reached, std::string_view text, const Origin& origin);

}  // namespace gpurun::schema
