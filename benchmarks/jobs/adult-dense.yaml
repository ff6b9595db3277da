# The layers of adult on as many inputs, none of which is one-hot.
data:
  train: {inputs: x.npy, targets: y.npy}
  validation: none
model:
  layers:
    - dense: {units: 256, activation: relu}
    - dense: {units: 128, activation: relu}
train: {max_steps: 2500, batch_size: 256, learning_rate: 0.001, schedule: cosine}
