# Where is Brownian(t) + c · Wendland admissible? Alone (c = 0) from t = 0, and else from t = ½.
# Violations are largest for points near 0, so one family of point sets lies there.
data:
  generator: {type: curves, points: 6, outputs: 2, centres: 2}
model:
  type: group_lasso
  kernel: [{type: brownian}, {type: wendland}]
  alpha_ratio: 0.1
sweep:
  kernel.0.t: {from: -1, to: 1, count: 17}
  kernel.1.weight: [0, 0.25, 1, 4]
  generator.span: [0.02, 1]
validation: {folds: 2}
baselines: []
seeds: 2
