gpurun_library(core core PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE ${CMAKE_DL_LIBS})
set_property(SOURCE core/version.cpp PROPERTY COMPILE_DEFINITIONS GPURUN_VERSION="${PROJECT_VERSION}")
gpurun_library(text text PUBLIC gpurun_core PRIVATE Iconv::Iconv PkgConfig::utf8proc)
gpurun_library(schema schema PUBLIC gpurun_text PRIVATE PkgConfig::yaml)
gpurun_library(spec spec PUBLIC gpurun_schema)
gpurun_library(protocol protocol PUBLIC gpurun_spec)

gpurun_optimize(-O2 gpurun_core gpurun_text)
