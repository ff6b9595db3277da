#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace gpurun::hub {

/// An HTTP response without its body, or the reason why there is none.
struct Response {
  int status = 0;
  std::map<std::string, std::string> headers;  ///< By names in small letters.
  std::string redirect;                        ///< Where a redirect leads, as a whole URL.
  std::string failure;                         ///< Why it did not come, or not all of it.
  bool untrusted = false;                      ///< Whether that was the server's certificate.

  /// Takes the next line of the head. A status line starts anew, as after a proxy's answer.
  void add_line(std::string_view line);

  /// Empty if it is absent.
  [[nodiscard]] std::string header(const std::string& name) const;
  /// Where in the file the body belongs. Empty if it is no part of the file.
  [[nodiscard]] std::optional<std::int64_t> body_offset() const;
  /// How long the server asks to be left alone.
  [[nodiscard]] std::optional<std::chrono::seconds> retry_after() const;

  // What the hub says about a file. Each is empty if it is absent or has not the right form.
  [[nodiscard]] std::string commit() const;
  [[nodiscard]] std::string file_hash() const;
  [[nodiscard]] std::optional<std::int64_t> file_size() const;
};

}  // namespace gpurun::hub
