# What is the minimum of Example 3.11 of Gheondea and Tilki, and does the published vector reach it?
data:
  generator:
    type: table
    values:
      x1: [0.5377, 0.6342, 0.3273, 0.3472, 0.6724, 0.8174]
      x2: [0.3978, -0.4584, 0.3923, 0.4305, -0.7962, -0.3601]
      region: [1, 2, 1, 1, 2, 2]
      y1: [1.2108, 1.6636, null, null, null, null]
      y2: [null, 4.3843, null, null, null, null]
  inputs: [x1, x2]
  targets: [y1, y2]
  standardize: false
model:
  type: toy
  sigma: 0.1
  alpha: 10
  gamma_a: 0.25
  gamma_i: 10
  method: reduced  # or cube, the paper's Algorithm 1
baselines: []
starts: 64
