# 3x3 convolutions with batch norm, where the arithmetic sets the pace.
data:
  train: {inputs: train-images-idx3-ubyte.gz, targets: train-labels-idx1-ubyte.gz}
  validation: none
model:
  layers:
    - conv2d: {filters: 32, kernel: 3, padding: 1, bias: false}
    - batch_norm: {activation: relu}
    - residual:
        activation: relu
        layers:
          - conv2d: {filters: 32, kernel: 3, padding: 1, bias: false}
          - batch_norm: {activation: relu}
          - conv2d: {filters: 32, kernel: 3, padding: 1, bias: false}
          - batch_norm
    - residual:
        activation: relu
        layers:
          - conv2d: {filters: 64, kernel: 3, stride: 2, padding: 1, bias: false}
          - batch_norm: {activation: relu}
          - conv2d: {filters: 64, kernel: 3, padding: 1, bias: false}
          - batch_norm
    - residual:
        activation: relu
        layers:
          - conv2d: {filters: 128, kernel: 3, stride: 2, padding: 1, bias: false}
          - batch_norm: {activation: relu}
          - conv2d: {filters: 128, kernel: 3, padding: 1, bias: false}
          - batch_norm
    - global_avg_pool
train: {max_steps: 25, batch_size: 128, learning_rate: 0.003, schedule: cosine}
