# yaml-language-server: $schema=../docs/job.schema.json
# A small convolutional network that tells ten kinds of clothing apart; scripts/quickstart runs it.
# The images come from the Debian and Ubuntu package dataset-fashion-mnist.
data:
  train:
    inputs: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    targets: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  test:                     # Scored once, after the last epoch.
    inputs: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    targets: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  validation: 0.05          # Held out of `train`, and scored after every epoch.

model:
  layers:                   # The input is 28 x 28 x 1.
    - conv2d: {filters: 16, kernel: 3, padding: same, activation: relu}
    - max_pool: 2           # 14 x 14 x 16
    - conv2d: {filters: 32, kernel: 3, padding: same, activation: relu}
    - max_pool: 2           # 7 x 7 x 32
    - flatten
    - dense: {units: 128, activation: relu}
                            # gpurun adds the output layer, with one unit per class.

train:
  epochs: 3
  batch_size: 64
  learning_rate: 3e-3
  schedule: cosine          # The rate falls to zero by the last step.
