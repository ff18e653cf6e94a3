# A fifth of the labels is far off. Does `exp_squared` ignore them, and how many basins has it?
data:
  generator: {type: outliers, points: 200, labelled: 40, share: 0.2}
  standardize: false
  test: {column: split, value: test}
model:
  type: multiview_regressor
  kernel: {type: exponential, scale: 1}
  gamma_w: 0
sweep:
  loss: [squared, exp_squared]
  gamma_a: {from: 1e-4, to: 1e-1, per_decade: 2}
compare: [loss]
validation: {folds: 10}
starts: 256
history: true
seeds: 3
metric: mae
