#include <cublasLt.h>
#include <dlfcn.h>

#include <array>
#include <cmath>

#include "tests/simulated_gpu/libraries/library_test.h"

namespace gpurun::simulated {
namespace {

constexpr std::size_t kWorkspace = 1024;

cublasLtMatrixLayout_t layout(int rows, int columns, int leading) {
  cublasLtMatrixLayout_t made = nullptr;
  EXPECT_EQ(cublasLtMatrixLayoutCreate(&made, CUDA_R_32F, rows, columns, leading), 0);
  return made;
}

cublasLtMatrixLayout_t batch_of(cublasLtMatrixLayout_t matrix, std::int32_t count,
                                std::int64_t stride) {
  EXPECT_EQ(cublasLtMatrixLayoutSetAttribute(matrix, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                                             sizeof count),
            0);
  EXPECT_EQ(cublasLtMatrixLayoutSetAttribute(matrix, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                             &stride, sizeof stride),
            0);
  return matrix;
}

/// [1 3 5; 2 4 6] * [1 0; 0 1; -1 2] = [-4 13; -4 16], in parts that a test can replace.
struct Product {
  const Gpu& gpu;
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatrixLayout_t a_layout = layout(2, 3, 2), b_layout = layout(3, 2, 3),
                         d_layout = layout(2, 2, 2);
  float* a = gpu.upload({1, 2, 3, 4, 5, 6});
  float* b = gpu.upload({1, 0, -1, 0, 1, 2});
  float* d = Gpu::allocate(4);
  float* workspace = gpu.upload(Floats(kWorkspace));
  std::size_t workspace_bytes = kWorkspace;
  float alpha = 1, beta = 0;
  cublasLtMatmulHeuristicResult_t choice{};
  int choices = -1;

  explicit Product(const Gpu& card) : gpu(card) {
    EXPECT_EQ(cublasLtCreate(&handle), 0);
    EXPECT_EQ(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F), 0);
    EXPECT_EQ(cublasLtMatmulPreferenceCreate(&preference), 0);
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspace);
  }
  void set(cublasLtMatmulDescAttributes_t name, auto value) const {
    EXPECT_EQ(
        cublasLtMatmulDescSetAttribute(operation, name, static_cast<void*>(&value), sizeof value),
        0);
  }
  void prefer(cublasLtMatmulPreferenceAttributes_t name, auto value) const {
    EXPECT_EQ(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value), 0);
  }
  int choose() {
    return cublasLtMatmulAlgoGetHeuristic(handle, operation, a_layout, b_layout, d_layout, d_layout,
                                          preference, 1, &choice, &choices);
  }
  int launch() {
    return cublasLtMatmul(handle, operation, &alpha, a, a_layout, b, b_layout, &beta, d, d_layout,
                          d, d_layout, &choice.algo, workspace, workspace_bytes, gpu.stream);
  }
  Floats result() {
    EXPECT_EQ(choose(), 0);
    EXPECT_EQ(launch(), 0);
    return gpu.download(d, 4);
  }
};

TEST(CublasLt, MultipliesColumnMajorMatricesAndReadsCOnlyForBeta) {
  on_gpu(0, "", [](const Gpu& gpu) {
    Product product(gpu);
    EXPECT_EQ(product.result(), (Floats{-4, -4, 13, 16}));
    EXPECT_TRUE(std::isnan(gpu.download(product.workspace, 1)[0]));

    product.a = gpu.upload({1, 3, 5, NAN, 2, 4, 6});
    product.a_layout = layout(3, 2, 4);
    product.set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    product.b = gpu.upload({1, 0, 0, 1, -1, 2});
    product.b_layout = layout(2, 3, 2);
    product.set(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_T);
    product.alpha = 2;
    product.beta = 1;
    EXPECT_EQ(product.result(), (Floats{-12, -12, 39, 48}));
  });
}

TEST(CublasLt, MultipliesStridedBatches) {
  on_gpu(0, "", [](const Gpu& gpu) {
    Product product(gpu);
    product.a = gpu.upload({1, 2, 3, 4, 5, 6, NAN, 2, 4, 6, 8, 10, 12});
    product.d = Gpu::allocate(8);
    batch_of(product.a_layout, 2, 7);
    expect_broken_rule("the batch count of A", [&] { return product.choose(); });
    batch_of(product.b_layout, 2, 0);
    batch_of(product.d_layout, 2, 3);
    expect_broken_rule("the matrices of D overlap", [&] { return product.choose(); });
    batch_of(product.d_layout, 2, 4);
    EXPECT_EQ(product.result(), (Floats{-4, -4, 13, 16}));
    EXPECT_EQ(gpu.download(product.d + 4, 4), (Floats{-8, -8, 26, 32}));
    batch_of(product.a_layout, 2, 1 << 20);
    ASSERT_EQ(product.choose(), 0);
    expect_broken_rule("A (4194328 bytes) is not within", [&] { return product.launch(); });
  });
}

TEST(CublasLt, AppliesEpilogues) {
  on_gpu(0, "", [](const Gpu& gpu) {
    Product product(gpu);
    float* const bias = gpu.upload({1, 10});
    product.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    product.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
    EXPECT_EQ(product.result(), (Floats{0, 6, 14, 26}));
  });
}

TEST(CublasLt, RoundsInputsOnlyForTf32) {
  on_gpu(0, "", [](const Gpu& gpu) {
    Product product(gpu);
    product.a = gpu.upload({1 + 0x1p-12F, 1 + 0x3p-12F, 0, 0, 0, 0});
    EXPECT_EQ(product.result(), (Floats{1 + 0x1p-12F, 1 + 0x3p-12F, 0, 0}));
    product.set(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLAS_COMPUTE_32F_FAST_TF32);
    // So small a product gets tensor cores only if it asks for them.
    EXPECT_EQ(product.result(), (Floats{1 + 0x1p-12F, 1 + 0x3p-12F, 0, 0}));
    product.prefer(CUBLASLT_MATMUL_PREF_IMPL_MASK,
                   ~std::uint64_t{CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA});
    EXPECT_EQ(product.result(), (Floats{1, 1 + 0x1p-10F, 0, 0}));
  });
}

TEST(CublasLt, FreezesAlphaIntoAGraph) {
  on_gpu(0, "", [](const Gpu& gpu) {
    Product product(gpu);
    ASSERT_EQ(product.choose(), 0);
    CUgraphExec graph = gpu.capture([&] { EXPECT_EQ(product.launch(), 0); });
    EXPECT_TRUE(std::isnan(gpu.download(product.d, 1)[0]));
    product.alpha = 5;
    EXPECT_EQ(cuGraphLaunch(graph, gpu.stream), 0);
    EXPECT_EQ(gpu.download(product.d, 4), (Floats{-4, -4, 13, 16}));
  });
}

TEST(CublasLt, RefusesWhatBreaksARule) {
  static Floats on_host(64);
  const std::pair<const char*, void (*)(Product&)> cases[] = {
      {"leading dimension of B is 2", [](Product& p) { p.b_layout = layout(3, 2, 2); }},
      {"op(A) is 3 x 2", [](Product& p) { p.set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T); }},
      {"not chosen for", [](Product& p) { p.a_layout = layout(2, 3, 4); }},
      {"epilogue 3", [](Product& p) { p.set(CUBLASLT_MATMUL_DESC_EPILOGUE, 3); }},
      {"needs a workspace", [](Product& p) { p.workspace_bytes = 0; }},
      {"the workspace is not aligned", [](Product& p) { p.workspace += 4; }},
      {"the workspace (1048576 bytes)", [](Product& p) { p.workspace_bytes = 1 << 20; }},
      {"A is not aligned to 256", [](Product& p) { p.a = Gpu::allocate(64) + 4; }},
      {"B (24 bytes) is not within", [](Product& p) { p.b = on_host.data(); }},
      {"A overlaps D", [](Product& p) { p.d = p.a; }},
      {"D overlaps the workspace", [](Product& p) { p.d = p.workspace; }},
      {"not a live one", [](Product& p) { cublasLtMatrixLayoutDestroy(p.a_layout); }}};
  on_gpu(0, "", [&](const Gpu& gpu) {
    for (const auto& [words, spoil] : cases) {
      Product product(gpu);
      ASSERT_EQ(product.choose(), 0);
      spoil(product);
      expect_broken_rule(words, [&] { return product.launch(); });
    }
  });
}

TEST(CublasLt, TakesLessAlignmentWhenThePreferenceSaysSo) {
  on_gpu(0, "", [](const Gpu& gpu) {
    Product product(gpu);
    product.a = gpu.upload({0, 1, 2, 3, 4, 5, 6}) + 1;
    product.prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 4U);
    EXPECT_EQ(product.result(), (Floats{-4, -4, 13, 16}));
  });
}

TEST(CublasLt, FailsAsItsCardAndFaultsSay) {
  const auto create = [] {
    cublasLtHandle_t handle = nullptr;
    return cublasLtCreate(&handle);
  };
  on_gpu(0, "cublas-fails", [&](const Gpu&) { EXPECT_EQ(create(), 1); });
  on_gpu(small_h100, "", [&](const Gpu&) {
    CUdeviceptr taken = 0;
    while (cuMemAlloc(&taken, 4 << 20) == CUDA_SUCCESS) {
    }
    EXPECT_EQ(create(), 1);
  });
  in_processes(1, "", [&](int) {
    setenv("GPURUN_SIMULATED_HOST", "driver=535.00,cuda=12020", 1);
    const Gpu gpu(0);
    EXPECT_EQ(create(), 1);
  });
  on_gpu(gtx1070, "",
         [](const Gpu& gpu) { EXPECT_EQ(Product(gpu).choose(), CUBLAS_STATUS_ARCH_MISMATCH); });
  on_gpu(wrong_h100, "", [](const Gpu& gpu) {
    EXPECT_NE(Product(gpu).result(), (Floats{-4, -4, 13, 16}));
  });
  on_gpu(0, "cublas-no-algorithm", [](const Gpu& gpu) {
    Product product(gpu);
    EXPECT_EQ(product.choose(), 0);
    EXPECT_EQ(product.choices, 0);
  });
  on_gpu(0, "cublas-no-epilogue", [](const Gpu& gpu) {
    Product product(gpu);
    EXPECT_EQ(product.choose(), 0);
    product.set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
    EXPECT_EQ(product.choose(), CUBLAS_STATUS_NOT_SUPPORTED);
  });
}

/// The answers of one library to the calls that need no GPU, good and bad.
std::vector<std::string> answers(void* library) {
#define CALL(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))
  std::vector<std::string> all;
  const auto note = [&](const std::string& call, cublasStatus_t status) {
    all.push_back(call + ": " + CALL(cublasLtGetStatusName)(status));
  };
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatrixLayout_t made = nullptr;
  note("operation", CALL(cublasLtMatmulDescCreate)(&operation, CUBLAS_COMPUTE_32F, CUDA_R_8I));
  note("preference", CALL(cublasLtMatmulPreferenceCreate)(&preference));
  note("short leading dimension", CALL(cublasLtMatrixLayoutCreate)(&made, CUDA_R_32F, 4, 4, 1));
  note("no rows", CALL(cublasLtMatrixLayoutCreate)(&made, CUDA_R_32F, 0, 4, 1));
  note("destroy nothing", CALL(cublasLtMatrixLayoutDestroy)(nullptr));
  note("no value",
       CALL(cublasLtMatmulDescSetAttribute)(operation, CUBLASLT_MATMUL_DESC_TRANSA, nullptr, 4));
  const std::array<char, 16> zeros{};
  for (const std::size_t bytes : {0, 1, 4, 8, 16}) {
    for (int i = 0; i <= CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE; ++i) {
      const std::string call = std::to_string(bytes) + " bytes for attribute " + std::to_string(i);
      note(call,
           CALL(cublasLtMatmulDescSetAttribute)(
               operation, static_cast<cublasLtMatmulDescAttributes_t>(i), zeros.data(), bytes));
      if (i > CUBLASLT_MATMUL_PREF_IMPL_MASK) continue;
      if (i <= CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET) {
        note(call + " of a layout",
             CALL(cublasLtMatrixLayoutSetAttribute)(
                 made, static_cast<cublasLtMatrixLayoutAttribute_t>(i), zeros.data(), bytes));
      }
      note(call + " of a preference",
           CALL(cublasLtMatmulPreferenceSetAttribute)(
               preference, static_cast<cublasLtMatmulPreferenceAttributes_t>(i), zeros.data(),
               bytes));
    }
  }
#undef CALL
  return all;
}

TEST(CublasLt, AcceptsAndRefusesDescriptorsAsTheRealLibraryDoes) {
  if (access(GPURUN_REAL_CUBLAS, R_OK) != 0)
    GTEST_SKIP() << "the real cuBLASLt 13 is not installed";
  in_processes(1, "", [](int) {
    void* const real = dlopen(GPURUN_REAL_CUBLAS, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
    ASSERT_NE(real, nullptr) << dlerror();
    ASSERT_NE(dlsym(real, "cublasLtCreate"), dlsym(RTLD_DEFAULT, "cublasLtCreate"));
    testing::internal::CaptureStderr();
    const auto simulated = answers(RTLD_DEFAULT);
    testing::internal::GetCapturedStderr();
    EXPECT_EQ(simulated, answers(real));
  });
}

}  // namespace
}  // namespace gpurun::simulated
