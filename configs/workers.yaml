# yaml-language-server: $schema=../docs/job.schema.json
# Trains with several processes on Fashion-MNIST (the package dataset-fashion-mnist).
# gpurun starts them itself. Their number changes the speed and, apart from rounding, not the result:
#   gpurun configs/workers.yaml --set resources.workers=1
data:
  train:
    inputs: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    targets: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  test:                     # Scored once, after the last epoch.
    inputs: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    targets: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  validation: 0.05          # Held out of `train`, and scored after every epoch.

model:
  layers:
    - flatten
    - dense: 256
    - batch_norm: relu      # Its statistics are those of the whole batch, over all workers.
    - dropout: 0.2

train:
  epochs: 3
  batch_size: 512           # For all workers together: here each takes 256 rows.

resources:
  workers: 2
  memory: 1GiB              # For each worker. A share that needs more is computed in parts.

recovery:
  stall_timeout: 2m         # After this much silence from a worker, all restart from a checkpoint.
