# A table of numbers and categories, and a small dense network.
data:
  train: adult.data
  columns: [age, workclass, fnlwgt, education, education_num, marital_status, occupation,
            relationship, race, sex, capital_gain, capital_loss, hours_per_week,
            native_country, income]
  target: income
  validation: none
model:
  layers:
    - dense: {units: 256, activation: relu}
    - dense: {units: 128, activation: relu}
train: {max_steps: 2500, batch_size: 256, learning_rate: 0.001, schedule: cosine}
