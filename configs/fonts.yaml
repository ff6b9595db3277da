# yaml-language-server: $schema=../docs/job.schema.json
# Which font is this? A narrow AlexNet on patches of text, which `scripts/make-images fonts` renders
# from the installed fonts.
data:
  train: ../datasets/fonts/train            # One folder per font.
  test: ../datasets/fonts/test
  image: {size: [100, 100], channels: 1}
  augment: {shift: 8}       # No `flip`: mirrored italics would lean the wrong way.

model:
  layers:                   # Five convolutions and two dense layers, with batch norm added.
    - conv2d: {filters: 24, kernel: 7, stride: 2, bias: false}
    - batch_norm: {activation: relu}
    - max_pool: {size: 3, stride: 2}        # 23 x 23 x 24
    - conv2d: {filters: 48, kernel: 5, bias: false}
    - batch_norm: {activation: relu}
    - max_pool: {size: 3, stride: 2}        # 9 x 9 x 48
    - conv2d: {filters: 64, kernel: 3, padding: same, bias: false}
    - batch_norm: {activation: relu}
    - conv2d: {filters: 64, kernel: 3, padding: same, bias: false}
    - batch_norm: {activation: relu}
    - conv2d: {filters: 64, kernel: 3, padding: same, bias: false}
    - batch_norm: {activation: relu}
    - global_avg_pool       # A font looks the same all over the patch, so places do not matter.
    - dense: {units: 256, activation: relu}
    - dropout: 0.1
    - dense: {units: 256, activation: relu}

train:
  epochs: 8
  batch_size: 32
  learning_rate: 2e-3
  schedule: {name: cosine, warmup_steps: 50}
