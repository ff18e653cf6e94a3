# Do the starts agree on random toy models of Section 3.6, and how often is their minimum proved?
# Each seed draws six points, and the four unlabelled ones test.
data:
  generator: toy
  standardize: false
  test: {column: split, value: test}
model:
  type: toy
sweep:
  gamma_a: [0.0025, 0.025, 0.25]
  gamma_i: [0.001, 0.1, 10]
  sigma: [0.1, 0.3, 1, 3]
  alpha: [1, 10]
baselines: []
starts: 64
seeds: 5
