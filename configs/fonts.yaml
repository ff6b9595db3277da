# yaml-language-server: $schema=../docs/job.schema.json
# Which font is this? A narrow AlexNet on patches of text, which `scripts/make-images fonts` renders
# from the installed fonts.
data:
  train: ../datasets/fonts/train            # One folder per font.
  test: ../datasets/fonts/test
  image: {size: [100, 100], channels: 1}
  augment: {shift: 8}       # No `flip`: mirrored italics would lean the wrong way.

model:
  layers:                   # Batch norm stands in for AlexNet's local response normalisation.
    - conv2d: {filters: 32, kernel: 7, stride: 2, bias: false}
    - batch_norm: {activation: relu}
    - max_pool: {size: 3, stride: 2}        # 23 x 23 x 32
    - conv2d: {filters: 48, kernel: 5, padding: same, bias: false}
    - batch_norm: {activation: relu}
    - max_pool: {size: 3, stride: 2}        # 11 x 11 x 48
    - conv2d: {filters: 64, kernel: 3, padding: same, activation: relu}
    - conv2d: {filters: 64, kernel: 3, padding: same, activation: relu}
    - conv2d: {filters: 64, kernel: 3, padding: same, activation: relu}
    - max_pool: {size: 3, stride: 2}        # 5 x 5 x 64
    - flatten
    - dense: {units: 256, activation: relu}
    - dropout: 0.3
    - dense: {units: 256, activation: relu}

train:
  epochs: 8
  batch_size: 64
  learning_rate: 1.5e-3
  schedule: {name: cosine, warmup_steps: 50}
