#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/chat/chat_template.h"

namespace gpurun::jinja {

constexpr std::size_t kNowhere = std::string_view::npos;

/// A string that knows, of each byte, which message it came from. Offsets count bytes.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, int origin = ChatPiece::kOfTemplate) {
    append(bytes, origin);
  }

  void append(std::string_view bytes, int origin = ChatPiece::kOfTemplate);
  void append(const Text& other, std::size_t begin = 0, std::size_t end = kNowhere);

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] std::size_t weight() const { return size() + runs_.size() * sizeof(Run); }
  [[nodiscard]] int origin_at(std::size_t at) const { return runs_[run_at(at)].origin; }
  [[nodiscard]] Text part(std::size_t begin, std::size_t end = kNowhere) const;
  [[nodiscard]] std::vector<ChatPiece> pieces() const;

 private:
  struct Run {
    std::uint32_t end;
    int origin;
  };
  [[nodiscard]] std::size_t run_at(std::size_t at) const;

  std::string bytes_;
  std::vector<Run> runs_;
};

/// Where the character that starts at `at` ends.
[[nodiscard]] std::size_t character_end(std::string_view text, std::size_t at);
/// Where the character that ends at `at` starts.
[[nodiscard]] std::size_t character_start(std::string_view text, std::size_t at);
/// Whether Python takes this one character for white space.
[[nodiscard]] bool is_space(std::string_view character);
/// The first offset from `at` on that is not of white space.
[[nodiscard]] std::size_t skip_space(std::string_view text, std::size_t at = 0);
[[nodiscard]] std::string_view without_last_space(std::string_view text);
/// As `find`, but in linear time whatever the two hold.
[[nodiscard]] std::size_t find_text(std::string_view text, std::string_view sought,
                                    std::size_t from = 0);
/// `words` has a space between each two.
[[nodiscard]] bool is_among(std::string_view word, std::string_view words);

}  // namespace gpurun::jinja
