# The layers of char-cnn on random characters that leave no padding.
data:
  train: random.tsv
  columns: [label, message]
  target: label
  text: {column: message, unit: char, length: 255, vocabulary: 87}
  validation: none
model:
  layers:
    - embedding: 32
    - conv1d: {filters: 128, kernel: 7, activation: relu}
    - max_pool: 3
    - conv1d: {filters: 128, kernel: 3, activation: relu}
    - global_max_pool
train: {max_steps: 44, batch_size: 128, learning_rate: 0.002, schedule: cosine}
