# Real data: the progress of diabetes in 442 patients (Efron et al. 2004), from two views.
# Most labels are hidden, and then serve as the test.
data:
  generator: diabetes
  test: unlabelled
  labelled: {count: 40}
model:
  type: multiview_regressor
sweep:
  labelled.count: [40, 120]
  gamma_a: {from: 1e-4, to: 1, per_decade: 1}
  gamma_w: [0, 1e-4, 1e-3]
seeds: 5
