# Fine-tuning ResNet-18 on photographs.
data: {train: flowers, validation: none}
model: {pretrained: timm/resnet18.a1_in1k}
train:
  {max_steps: 10, batch_size: 32, optimizer: adamw, learning_rate: 1.0e-3, schedule: linear, clip_norm: 1}
