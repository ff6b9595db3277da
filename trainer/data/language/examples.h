#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "trainer/data/encoders/language.h"

namespace gpurun {

/// A row of a language model's data, or a part of a long text.
struct Example {
  enum class Kind { text, completion, chat };

  Kind kind = Kind::text;
  std::string where;
  /// A prompt; or, if this part continues a text, the end of the part before it.
  std::string before;
  std::string text;  ///< Or the completion.
  bool ends = true;  ///< No further part of the text follows.
  std::vector<ChatMessage> messages;
  std::int64_t position = 0;  ///< How far its file has been read, before unpacking.
};

using TakeExample = std::function<void(Example)>;

/// Reads the rows of a file that is named as a table or as JSON.
void read_rows(const std::filesystem::path& file, const DataRequest& request,
               const TakeExample& take);
/// Reads a file as one text, in parts that give the same tokens as the whole.
void read_plain_text(const std::filesystem::path& file, const std::string& encoding,
                     const LanguageEncoder& encoder, const TakeExample& take);

/// A text that was saved on Windows should teach the same.
[[nodiscard]] std::string with_plain_line_ends(std::string text);

}  // namespace gpurun
