# yaml-language-server: $schema=../docs/job.schema.json
# Classifies the rows of a CSV file: which customers leave? The data is made up.
# Only `train` and `target` are needed. gpurun finds the delimiter, the header and each column's
# type, fills in empty cells, and chooses a model.
data:
  train: data/customers.csv   # Relative to this file.
  target: left
  ignore: ["*_id"]            # A pattern that starts with * needs quotes.
  types: {region: category}   # These digits are codes, not amounts.
  validation: 0.2

train:
  class_weights: balanced     # The rarer class counts as much as the common one.
