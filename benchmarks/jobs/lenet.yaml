# Convolutions with few channels, and max pooling.
data:
  train: {inputs: train-images-idx3-ubyte.gz, targets: train-labels-idx1-ubyte.gz}
  validation: none
model:
  layers:
    - conv2d: {filters: 20, kernel: 5, activation: relu}
    - max_pool: 2
    - conv2d: {filters: 50, kernel: 5, activation: relu}
    - max_pool: 2
    - flatten
    - dense: {units: 500, activation: relu}
train: {max_steps: 150, batch_size: 128, learning_rate: 0.002, schedule: cosine}
