# These libraries are plain C++, and the runner links them too.
gpurun_library(core core PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
set_property(SOURCE core/version.cpp PROPERTY COMPILE_DEFINITIONS GPURUN_VERSION="${PROJECT_VERSION}")
gpurun_library(spec spec RECURSE PUBLIC gpurun_core PRIVATE PkgConfig::yaml)
gpurun_library(data data RECURSE PUBLIC gpurun_spec PRIVATE ZLIB::ZLIB PkgConfig::xxhash)
gpurun_library(program program PUBLIC gpurun_core)
gpurun_library(model model RECURSE PUBLIC gpurun_data gpurun_program)
gpurun_library(protocol protocol PUBLIC gpurun_spec)

# These bring in MPI and oneDNN, and only the worker links them.
gpurun_library(comm comm PUBLIC gpurun_core PRIVATE MPI::MPI_C)
gpurun_library(backend backend PUBLIC gpurun_program gpurun_comm)
gpurun_library(cpu backend/cpu PUBLIC gpurun_backend PRIVATE onednn OpenMP::OpenMP_CXX)
# These let loops vectorise. Unlike -ffast-math, they keep NaN, infinity and the order of sums.
target_compile_options(gpurun_cpu PRIVATE
  $<$<CONFIG:Release>:-O3> -fno-math-errno -fno-trapping-math -ffp-contract=fast)
gpurun_library(train train PUBLIC gpurun_model gpurun_backend gpurun_protocol)
gpurun_library(worker worker PUBLIC gpurun_train gpurun_cpu PRIVATE spdlog::spdlog)
if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/worker/main.cpp")
gpurun_program(gpurun-trainer worker/main.cpp gpurun_worker)
endif()
