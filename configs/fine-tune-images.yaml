# yaml-language-server: $schema=../docs/job.schema.json
# A pretrained ResNet-18 on a folder of image files. `scripts/make-images fashion-mnist` writes them.
data:
  train: ../datasets/fashion-mnist/train    # One folder per class: bag/, coat/, dress/, ...
  test: ../datasets/fashion-mnist/test
  validation: 0.05
  image: {size: 64}         # These are only 28 x 28. For photographs, leave it at the model's 224.
  augment: {flip: true}     # For photographs, also try `crop: 0.5`.

model:
  pretrained: timm/resnet18.a1_in1k         # The first run downloads 47 MB.
  freeze: [conv1, bn1, layer1]              # The first layers find edges, and can stay as they are.

train:
  epochs: 2                 # The other defaults suit fine-tuning. `gpurun plan` shows them.
