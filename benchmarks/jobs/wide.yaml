# So little work in a step that the cost of starting one, and the optimiser, set the pace.
data:
  train: {inputs: x.npy, targets: y.npy}
  validation: none
model:
  layers:
    - dense: {units: 221, activation: relu}
train: {max_steps: 5000, batch_size: 32}
