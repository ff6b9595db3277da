# These libraries are plain C++, and the runner links them too.
gpurun_library(onnx onnx PUBLIC gpurun_core)
add_subdirectory(data/tokenizers/subword)
gpurun_library(data data SPLIT PUBLIC gpurun_spec gpurun_onnx
  PRIVATE gpurun_subword ZLIB::ZLIB PNG::PNG JPEG::JPEG codec_headers PkgConfig::xxhash)
# The JSON library is slow to compile, so its users share one unit.
set_property(SOURCE data/store/description.cpp PROPERTY UNITY_GROUP gpurun_data_encoders)
# In a large unit the compiler stops inlining, which the JSON parser and the CSV reader live on.
file(GLOB typed_tables data/sources/json/*.cpp data/sources/parquet/*.cpp data/sources/workbook/*.cpp)
set_property(SOURCE ${typed_tables} PROPERTY UNITY_GROUP gpurun_data_typed_tables)
set_property(SOURCE data/sources/json/flat_object.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
gpurun_library(program program PUBLIC gpurun_core)
gpurun_header_library(arithmetic backend/arithmetic gpurun_program)
gpurun_library(graph graph PUBLIC gpurun_arithmetic gpurun_onnx)
gpurun_library(layers layers PUBLIC gpurun_graph gpurun_spec)
gpurun_library(state state PUBLIC gpurun_layers gpurun_data gpurun_protocol)
# A published model's every weight passes through this one, so it alone is optimised.
set_source_files_properties(state/dtypes.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
# libcurl is opened at run time, so only its headers are needed.
gpurun_library(pretrained pretrained SPLIT PUBLIC gpurun_state
  PRIVATE gpurun_subword curl_headers PkgConfig::nettle PkgConfig::xxhash)
gpurun_library(model model PUBLIC gpurun_pretrained)
gpurun_library(predict predict PUBLIC gpurun_pretrained)
gpurun_library(export export PUBLIC gpurun_predict gpurun_onnx)

# These bring in MPI and oneDNN, and only the worker links them.
gpurun_library(comm comm PUBLIC gpurun_arithmetic PRIVATE MPI::MPI_C)
gpurun_header_library(backend backend gpurun_arithmetic gpurun_comm)
gpurun_library(cpu backend/cpu PUBLIC gpurun_backend PRIVATE onednn OpenMP::OpenMP_CXX)
# Each of these is compiled for its own instruction set.
set_property(SOURCE backend/cpu/kernels/avx2.cpp backend/cpu/kernels/avx512.cpp
  backend/cpu/kernels/baseline.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
# These let loops vectorise. Unlike -ffast-math, they keep NaN, infinity and the order of sums.
target_compile_options(gpurun_cpu PRIVATE -fno-math-errno -fno-trapping-math -ffp-contract=fast)
# This one links nothing of NVIDIA's: the driver and the libraries are opened at run time.
gpurun_library(cuda backend/cuda PUBLIC gpurun_backend)
# Tests link changed copies of these in their place.
set_property(SOURCE backend/cuda/cublas.cpp backend/cuda/executable.cpp backend/cuda/feeder.cpp
  PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
gpurun_embed_kernels(backend/cuda/kernel_images.cpp)
if(GPURUN_CUDA_INCLUDE_DIR)
  # For NVTX, which is only headers.
  set_property(SOURCE backend/cuda/nvtx.cpp PROPERTY COMPILE_OPTIONS "-isystem${GPURUN_CUDA_INCLUDE_DIR}")
endif()
gpurun_library(train train PUBLIC gpurun_model gpurun_predict gpurun_backend
  PRIVATE PkgConfig::xxhash)
gpurun_library(worker worker PUBLIC gpurun_train gpurun_cpu gpurun_cuda PRIVATE spdlog::spdlog)
gpurun_program(gpurun-trainer worker/main.cpp gpurun_worker)
# The probe needs neither MPI nor oneDNN, and must start at once, so it takes only what it calls.
gpurun_library(probe probe PUBLIC gpurun_cuda gpurun_protocol)
gpurun_program(gpurun-probe probe/main.cpp gpurun_probe)
target_link_options(gpurun-probe PRIVATE LINKER:--as-needed)

gpurun_optimize(-O2 gpurun_data gpurun_program gpurun_predict gpurun_train)
gpurun_optimize(-O3 gpurun_comm gpurun_cpu)
