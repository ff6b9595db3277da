# yaml-language-server: $schema=../docs/job.schema.json
# LeNet on a folder of image files. `scripts/make-images fashion-mnist` writes them.
data:
  train: ../datasets/fashion-mnist/train    # One folder per class: bag/, coat/, dress/, ...
  test: ../datasets/fashion-mnist/test
  validation: 0.05
                            # Size and channels are taken from the files; `image` overrules them.
model:
  layers:                   # The input is 28 x 28 x 1.
    - conv2d: {filters: 20, kernel: 5, activation: relu}
    - max_pool: 2           # 12 x 12 x 20
    - conv2d: {filters: 50, kernel: 5, activation: relu}
    - max_pool: 2           # 4 x 4 x 50
    - flatten
    - dense: {units: 500, activation: relu}

train:
  epochs: 5
  learning_rate: 2e-3
  schedule: cosine
