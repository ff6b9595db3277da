# yaml-language-server: $schema=../docs/job.schema.json
# Sorts short messages by topic. The data is made up.
data:
  train: data/tickets.tsv
  target: topic
  text:
    column: message
    unit: word              # `char` copes better with typing errors, and needs more rows.
    length: 16              # Longer messages are cut, shorter ones padded.

model:
  layers:
    - embedding: 16         # A learned vector for each word.
    - conv1d: {filters: 32, kernel: 3, padding: same, activation: gelu}
    - global_max_pool       # Whether a phrase occurs, wherever it stands.
    - dropout: 0.2

train:
  epochs: 15
  batch_size: 32
  learning_rate: 5e-3
