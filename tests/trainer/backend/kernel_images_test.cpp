#include <gtest/gtest.h>

#include <string>

#include "trainer/backend/cuda/kernel_images.h"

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

}  // namespace
}  // namespace gpurun::cuda
