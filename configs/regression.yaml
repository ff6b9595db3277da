# yaml-language-server: $schema=../docs/job.schema.json
# Predicts a number: a day's bicycle rentals from its weather. The data is made up.
# Errors are reported in the target's own unit.
data:
  train: data/rentals.csv
  target: rentals
  features: [weekday, temperature, rain_mm]
  missing: {temperature: [-999]}           # What the thermometer writes when it fails.
  validation: {fraction: 0.2, by: last}    # Judge on the latest days, as a forecast would be.

model:
  layers:                                  # gpurun adds the output layer.
    - dense: {units: 32, activation: silu}
    - dense: {units: 32, activation: silu}

train:
  epochs: 200
  early_stopping: 20                       # Ends with the best epoch's weights.
  batch_size: 32
  loss: huber                              # Less swayed by odd days than `mse`.
  optimizer: {name: adamw, weight_decay: 0.05}
