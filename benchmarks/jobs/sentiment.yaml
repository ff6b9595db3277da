# Fine-tuning MiniLM on sentences of SST-2.
data: {train: sst2.tsv, columns: [text, label], target: label, validation: none}
model: {pretrained: sentence-transformers/all-MiniLM-L6-v2}
train:
  {max_steps: 40, batch_size: 32, optimizer: adamw, learning_rate: 1.0e-4, schedule: linear, clip_norm: 1}
