# yaml-language-server: $schema=../docs/job.schema.json
# Five models, as many at once as there are GPUs or cores. The run's model is their average.
data:
  train: data/customers.csv
  target: left
  validation: {folds: 5}                   # With `column: region`, each region is in one fold.
