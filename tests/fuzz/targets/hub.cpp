// What comes from a model hub: the head of a response, and the index of a model's shards.
#include <algorithm>

#include "tests/fuzz/target.h"
#include "trainer/pretrained/hub/response.h"
#include "trainer/pretrained/weights_index.h"

namespace gpurun::fuzz {
namespace {

/// By the standard library's idea of a path, which is not the readers' own.
void ensure_stays_inside(const std::string& name) {
  const std::string path = (std::filesystem::path("/cache") / name).string();
  ensure(path == "/cache/" + name &&
             path == std::filesystem::path(path).lexically_normal().string() &&
             !path.ends_with('/') && name.find('\0') == std::string::npos,
         "a name stays within its folder");
}

void read_index(std::string_view bytes) {
  for (const auto& [tensor, shard] : read_weights_index(bytes, "index.json")) {
    ensure_stays_inside(shard);
  }
}

void read_response(std::string_view bytes) {
  hub::Response response;
  while (!bytes.empty()) {
    const std::size_t length = std::min(bytes.find('\n'), bytes.size() - 1) + 1;
    response.add_line(bytes.substr(0, length));
    bytes.remove_prefix(length);
  }
  ensure(response.body_offset().value_or(0) >= 0 && response.file_size().value_or(0) >= 0,
         "offsets and sizes are not negative");
  const std::chrono::milliseconds wait = response.retry_after().value_or(std::chrono::seconds(0));
  ensure(wait.count() >= 0, "a wait is not negative");
  if (response.commit().empty() || response.file_hash().empty()) {
    throw Error({Fault::invalid_data, "the response", "it names no file", "ask again"});
  }
  ensure_stays_inside(response.commit());
  ensure_stays_inside(response.file_hash());
}

}  // namespace

Target weights_index_target() {
  return {"weights_index",
          read_index,
          {R"({"metadata":{"total_size":24},"weight_map":{"a.weight":"model-1.safetensors",)"
           R"("a.bias":"part/model-2.safetensors"}})"},
          {"../", "/", "./", "//", R"(\\)", R"(\u0000)", R"(\u002e)", "null", "[]", "{}", "[[[[",
           "1e999", "weight_map", ".safetensors"}};
}

Target hub_response_target() {
  const std::string commit = "X-Repo-Commit: " + std::string(40, 'c') + "\r\n";
  return {"hub_response",
          read_response,
          {"HTTP/1.1 302 Found\r\n" + commit + "X-Linked-Etag: \"" + std::string(64, 'a') +
               "\"\r\nX-Linked-Size: 12\r\nRateLimit: \"resolvers\";r=0;t=55\r\n\r\n",
           "HTTP/2 206\r\n" + commit + "etag: W/\"" + std::string(40, '0') +
               "\"\r\ncontent-range: bytes 5-9/10\r\ncontent-length: 5\r\nretry-after: 3\r\n"},
          {"../", "/", "-1", "9223372036854775807", "99999999999999999999", "HTTP/", " 200", ":",
           "\r\n", "\""}};
}

}  // namespace gpurun::fuzz
