gpurun_library(job job PUBLIC gpurun_spec PRIVATE PkgConfig::yaml)
