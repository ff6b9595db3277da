# A small GPT over characters, from nothing.
data:
  train: input.txt
  task: language_model
  text: {unit: char, length: 64}
  validation: none
model:
  layers:
    - embedding: 128
    - transformer: {layers: 4, heads: 4, size: 128}
train:
  {max_steps: 200, batch_size: 12, optimizer: adamw, learning_rate: 1.0e-3, schedule: linear, clip_norm: 1}
