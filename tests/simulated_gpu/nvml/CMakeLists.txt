add_library(simulated_management OBJECT nvml.cpp)
target_compile_options(simulated_management PRIVATE -O0)

set(since_12020 nvmlDeviceGetCurrentClocksEventReasons)
set(since_11060 nvmlDeviceGetComputeRunningProcesses_v3 nvmlDeviceGetGraphicsRunningProcesses_v3)
gpurun_stand_in_by_age(simulated_nvml nvml nvidia-ml "nvml*"
  VERSIONS 12020 11060 8000 OBJECTS simulated_management)
