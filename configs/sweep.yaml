# yaml-language-server: $schema=../docs/job.schema.json
# Six trials, as many at once as there are GPUs or cores. It ends with a ranked table.
data:
  train: data/rentals.csv
  target: rentals
  features: [weekday, temperature, rain_mm]
  missing: {temperature: [-999]}

model:
  layers:
    - dense: {units: 32, activation: silu}

sweep:                                     # Keys as for --set; every combination is a trial.
  train.learning_rate: [1e-3, 3e-3, 1e-2]
  model.layers.0.units: [16, 64]
