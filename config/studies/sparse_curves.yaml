# Which p predicts four noisy curves best, and how many centres does the group lasso keep?
# The curves have their kinks at the same five centres.
data:
  generator: {type: curves, points: 200, outputs: 4, centres: 5, noise: 0.1}
  standardize: false
  test: {fraction: 0.25}
model:
  type: group_lasso
  kernel: {type: exponential, scale: 0.2}
sweep:
  p: [1, 2, inf]
  alpha_ratio: {from: 3e-4, to: 1, per_decade: 3}
compare: [p]
