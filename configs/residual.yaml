# yaml-language-server: $schema=../docs/job.schema.json
# A residual network on Fashion-MNIST (the package dataset-fashion-mnist).
# It shows YAML's anchors: &name marks a value, *name repeats it, and << copies a map's keys.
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
    - conv2d: &conv {filters: 24, kernel: 3, padding: same, bias: false}
    - &norm {batch_norm: relu}
    - max_pool: 2
    - residual:             # Its input is added to its output, and `activation` follows the sum.
        layers:
          - conv2d: *conv
          - *norm
          - conv2d: *conv
          - batch_norm
        activation: relu
    - residual:             # This one changes the shape, so its shortcut is a 1 x 1 convolution.
        layers:
          - conv2d: {<<: *conv, filters: 48, stride: 2}
          - *norm
          - conv2d: {<<: *conv, filters: 48}
          - batch_norm
        activation: relu
    - global_avg_pool

train:
  epochs: 4
  optimizer: adamw
  learning_rate: 5e-3
  schedule: {name: cosine, warmup_steps: 100}
  label_smoothing: 0.05
