# Do free centres predict better, and with fewer centres, than centres at the samples?
# The data are the complex responses of three sources that lie between the samples.
data:
  generator: {type: echoes, points: 32, outputs: 2, centres: 3, noise: 0.02}
  standardize: false
  test: {fraction: 0.25}
model:
  type: group_lasso
  kernel: {type: gaussian, scale: 0.06}
sweep:
  centres: [samples, free]
  alpha_ratio: [0.0003, 0.003, 0.03]
compare: [centres]
