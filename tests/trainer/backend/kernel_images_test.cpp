#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "trainer/backend/cuda/images.h"

namespace gpurun::cuda {
namespace {

std::string portable_ptx() {
  for (const KernelImage& image : kernel_images()) {
    if (image.least_capability == 30) return static_cast<const char*>(image.bytes);
  }
  return "";
}

TEST(PortablePtx, SuitsTheOldestDriverAndAvoidsWhatDiffersBetweenCards) {
  const std::string ptx = portable_ptx();
  if (ptx.empty()) GTEST_SKIP() << "this build was made without clang";
  // CUDA 8.0 reads PTX up to 5.0.
  EXPECT_LE(std::stod(ptx.substr(ptx.find(".version") + 8)), 5.0);
  EXPECT_NE(ptx.find(".target sm_30"), std::string::npos);
  for (const char* banned : {"atom.", "red.", "shfl"}) {
    EXPECT_EQ(ptx.find(std::string("\t") + banned), std::string::npos) << banned;
  }
  EXPECT_EQ(ptx.find(".extern"), std::string::npos);
  EXPECT_EQ(ptx.find(".approx"), std::string::npos);
}

TEST(PortablePtx, IsAcceptedByNvidiasAssembler) {
#ifdef GPURUN_PTXAS
  const std::string ptx = portable_ptx();
  if (ptx.empty()) GTEST_SKIP() << "this build was made without clang";
  const std::string path = testing::TempDir() + "kernels-" + std::to_string(::getpid()) + ".ptx";
  std::ofstream(path) << ptx;
  const pid_t child = ::fork();
  if (child == 0) {
    ::execl(GPURUN_PTXAS, "ptxas", "-arch=sm_75", "-o", "/dev/null", path.c_str(), nullptr);
    ::_exit(127);
  }
  int status = -1;
  EXPECT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  std::filesystem::remove(path);
#else
  GTEST_SKIP() << "the CUDA toolkit is not installed";
#endif
}

}  // namespace
}  // namespace gpurun::cuda
