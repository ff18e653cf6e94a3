# How many starts find the global minimum? Each design of the starts meets the same problems, under
# lmv's method and the paper's Algorithm 1 (cube). Branch and bound proves which minimum is global.
data:
  generator: outliers
  standardize: false
model:
  type: localised
  kernels: {type: exponential, scale: 0.5}
  loss: {type: exp_squared, width: 0.5}
  gamma_a: 0.001
  graph: none
  standardize_targets: false
  certify: {nodes: 2000}
sweep:
  design: [latin, sobol, random]
  method: [reduced, cube]
  generator.points: [6, 12]
  generator.share: [0.15, 0.35]
validation: {folds: 2}
baselines: []
starts: 64
seeds: 1  # 70 seeds make over 100,000 starts
