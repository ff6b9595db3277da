# yaml-language-server: $schema=../docs/job.schema.json
# Sorts short messages by topic, with a model that already knows English. The data is made up.
data:
  train: data/tickets.tsv
  target: topic             # The column of text is found; `text: {column: message}` would name it.

model:
  pretrained: sentence-transformers/all-MiniLM-L6-v2    # The first run downloads 91 MB.

# Without `train`, the defaults suit fine-tuning. `gpurun plan` shows them.
