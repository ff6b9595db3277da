# yaml-language-server: $schema=../docs/job.schema.json
# Teaches a small chat model the answers of a town library's help desk. The chats are made up, and
# were written by a language model. Forty show the steps; a useful model needs many more.
# Afterwards: gpurun generate latest "When does the library open?"
data:
  train: data/chats.jsonl   # Each line has `messages`. The model learns the assistant's turns.

model:
  pretrained: HuggingFaceTB/SmolLM2-135M-Instruct    # The first run downloads it.
  lora: 8                   # Trains small adapters. Without this line, all weights are trained.

# Without `train`, the defaults suit fine-tuning. `gpurun plan` shows them.
