# Models that between them use every layer and option. `input` is a kind of samples.arrays.
smooth:
  linear:
    input: vector
    layers: []
  dense:
    input: vector
    layers:
      - dense: {units: 33, activation: tanh}
      - dense: {units: 17, activation: gelu, bias: false}
      - dense: {units: 7, activation: silu}
      - dense: {units: 16, activation: sigmoid}
      - dense: 5
  activations_as_layers:
    input: vector
    layers: [dense: 20, gelu, silu, dense: 9, tanh, sigmoid]
  normalized_dense:
    input: vector
    layers:
      - batch_norm
      - dense: {units: 19, bias: false}
      - batch_norm: {activation: silu}
      - dense: 15
      - layer_norm: {activation: tanh}
  residual_dense:
    input: vector
    layers:
      - residual: {layers: [dense: {units: 9, activation: tanh}, dense: 13]}
      - residual:
          activation: gelu
          layers:
            - layer_norm
            - residual: {activation: silu, layers: [dense: 10]}
            - dense: 17
  padding:
    input: image
    layers:
      - conv2d: {filters: 7, kernel: 4, padding: same, activation: tanh}
      - conv2d: {filters: 17, kernel: 3, stride: 2, padding: same, activation: gelu}
      - conv2d: {filters: 5, kernel: 3, padding: 2, bias: false, activation: silu}
      - conv2d: {filters: 4, kernel: 2, stride: 3, padding: valid}
      - flatten
  single_cell_kernels:
    input: image
    layers:
      - conv2d: {filters: 7, kernel: 1, activation: tanh}
      - conv2d: {filters: 10, kernel: 1, stride: 2, activation: gelu}
      - conv2d: {filters: 3, kernel: 1, padding: 1}
      - flatten
  pools:
    input: pixels
    layers:
      - conv2d: {filters: 9, kernel: 3, padding: 1, activation: tanh}
      - avg_pool: {size: 2, stride: 1}
      - max_pool: {size: 3, stride: 2}
      - layer_norm
      - avg_pool: 2
      - flatten
      - dense: {units: 11, activation: tanh}
  many_channels:
    input: image
    layers:
      - conv2d: {filters: 18, kernel: 3, padding: 1, activation: tanh}
      - conv2d: {filters: 17, kernel: 3, padding: 1, activation: tanh}
      - flatten
  flattened_image:
    input: image
    layers: [flatten, dense: {units: 8, activation: tanh}]
  residual_image:
    input: image
    layers:
      - conv2d: {filters: 7, kernel: 3, padding: 1, bias: false}
      - batch_norm: {activation: gelu}
      - residual:
          activation: silu
          layers: [conv2d: {filters: 7, kernel: 3, padding: same, bias: false}, batch_norm]
      - residual:
          activation: tanh
          layers:
            - conv2d: {filters: 10, kernel: 3, stride: 2, padding: 1, activation: gelu}
            - conv2d: {filters: 16, kernel: 3, stride: 2, padding: same, bias: false}
            - batch_norm
      - residual: {layers: [conv2d: {filters: 5, kernel: 3, padding: 1}]}
      - global_avg_pool
  sequence:
    input: sequence
    layers:
      - conv1d: {filters: 17, kernel: 4, padding: same, bias: false}
      - batch_norm: {activation: tanh}
      - dense: {units: 9, activation: gelu}
      - residual:
          layers: [conv1d: {filters: 12, kernel: 3, stride: 2, padding: 1}, layer_norm]
      - avg_pool: 2
      - flatten
  spectrum:
    input: spectrum
    layers:
      - conv1d: {filters: 8, kernel: 5, stride: 2, padding: 3, activation: silu}
      - global_avg_pool
  text:
    input: tokens
    layers:
      - embedding: 6
      - conv1d: {filters: 17, kernel: 3, activation: gelu}
      - max_pool: 2
      - conv1d: {filters: 9, kernel: 3, activation: tanh}
      - global_max_pool
  rms_normalized:
    input: image
    layers:
      - conv2d: {filters: 8, kernel: 3}
      - rms_norm: silu
      - flatten
      - residual: {layers: [dense: 9, rms_norm]}
  attending:
    input: tokens
    layers: [embedding: 5, transformer: {layers: 2, heads: 3, size: 9}, global_avg_pool]
  bag_of_tokens:
    input: tokens
    layers: [embedding: 5, layer_norm, dense: {units: 7, activation: tanh}, flatten]

kinked:
  dense:
    input: vector
    layers:
      - dense: {units: 33, activation: relu}
      - dense: {units: 17, bias: false}
      - batch_norm: {activation: relu}
      - dense: {units: 16, activation: leaky_relu}
      - layer_norm: {activation: relu}
      - dense: 9
      - leaky_relu
      - relu
  convolutional:
    input: pixels
    layers:
      - conv2d: {filters: 20, kernel: 3, activation: relu}
      - max_pool: 2
      - conv2d: {filters: 7, kernel: 3, padding: same, activation: relu}
      - batch_norm
      - global_max_pool
  residual:
    input: image
    layers:
      - conv2d: {filters: 8, kernel: 3, padding: 1, bias: false}
      - batch_norm: {activation: relu}
      - residual:
          activation: relu
          layers:
            - conv2d: {filters: 8, kernel: 3, padding: 1, bias: false}
            - batch_norm: {activation: relu}
            - conv2d: {filters: 8, kernel: 3, padding: 1, bias: false}
            - batch_norm
      - residual:
          activation: relu
          layers:
            - conv2d: {filters: 17, kernel: 3, stride: 2, padding: 1, bias: false}
            - batch_norm: {activation: relu}
            - conv2d: {filters: 17, kernel: 3, padding: 1, bias: false}
            - batch_norm
      - global_avg_pool
  text:
    input: tokens
    layers:
      - embedding: 8
      - conv1d: {filters: 16, kernel: 5, activation: relu}
      - max_pool: 3
      - conv1d: {filters: 16, kernel: 3, activation: relu}
      - global_max_pool
