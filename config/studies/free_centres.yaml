# What does a kernel lose by not being admissible? Each problem is solved with its centres at the
# samples and with free centres, and the gain is set against the Lebesgue constant.
data:
  generator: {type: curves, outputs: 2, centres: 3}
  standardize: false
model:
  type: group_lasso
  alpha_ratio: 0.03
sweep:
  kernel:
    exponential: {type: exponential, scale: 0.2}
    brownian_1: {type: brownian, t: 1}
    brownian_-1: {type: brownian, t: -1}
    brownian_wendland: [{type: brownian, t: 0}, {type: wendland}]
    matern: {type: matern, scale: 0.2}
    gaussian: {type: gaussian, scale: 0.1}
  generator.points: [5, 10, 20]
  centres: [samples, free]
validation: {folds: 2}
baselines: []
seeds: 2  # each draws other points; docs/papers.md has 100
