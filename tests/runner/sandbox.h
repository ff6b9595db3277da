#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "common/core/error.h"
#include "common/core/files.h"

namespace gpurun {

/// A folder for one test's files.
class Sandbox {
 public:
  Sandbox() {
    std::string name = testing::TempDir() + "runner-test-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw_errno(name, "create it");
    path_ = name;
  }
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  void write(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    write_atomically(path_ / name, text);
  }

 private:
  std::filesystem::path path_;
};

inline testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text;
}

}  // namespace gpurun
