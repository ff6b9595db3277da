# yaml-language-server: $schema=../docs/job.schema.json
# A job for a machine that a lab shares. It waits its turn for two GPUs, in the background:
#   gpurun configs/shared.yaml --detach
#   gpurun status --gpus
#   gpurun logs -f shared
data: {train: data/customers.csv, target: left}

resources:
  gpus: 2                   # `all` would start as soon as one is free, and take all that are.
  wait: 8h                  # After that it takes what is free, or the CPU. `forever` by default.
  runs_per_gpu: 2           # A small model leaves room for one more run that says the same.

# Runs when the run has ended. No shell reads it; put your mail or chat command here.
notify: echo $GPURUN_RUN_DIR is $GPURUN_STATUS
