# LoRA on SmolLM2, on instructions with short answers.
data: {train: instruction-data.json, validation: none}
model: {pretrained: HuggingFaceTB/SmolLM2-135M-Instruct, lora: 8}
train:
  {max_steps: 6, batch_size: 8, optimizer: adamw, learning_rate: 5.0e-4, schedule: linear, clip_norm: 1}
