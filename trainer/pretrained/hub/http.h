#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "trainer/pretrained/hub/response.h"

// Single requests by libcurl, which is opened at the first use. Without it, that throws an Error of
// `Fault::missing_resource`.
namespace gpurun::hub {

/// "https://host:443", by the parser that a request uses. Empty unless `url` is of HTTP or HTTPS.
[[nodiscard]] std::string origin_of(const std::string& url);

struct Request {
  std::string url;
  std::string token;
  std::string certificates;
  std::chrono::milliseconds timeout{};  ///< For all of a HEAD; for the connecting of a GET.

  /// With it the request is a GET. It takes each piece of the file, and where that belongs.
  std::function<void(std::int64_t offset, std::string_view bytes)> receive;
  std::int64_t first_byte = 0;
  std::chrono::milliseconds stall_timeout{};
  std::function<void()> tick;  ///< Called at least once a second during a GET.
};

/// Keeps its connections open between requests.
class HttpSession {
 public:
  /// Follows no redirect. What a callback throws ends the transfer, and is thrown on.
  [[nodiscard]] Response send(const Request& request);

 private:
  std::shared_ptr<void> handle_;
};

}  // namespace gpurun::hub
