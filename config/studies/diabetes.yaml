# Does the learnt kernel beat a plain one on real data? This is the progress of diabetes in 442
# patients (Efron et al. 2004), from two views. Most labels are hidden, and then serve as the test.
data:
  generator: diabetes
  test: unlabelled
model:
  type: multiview_regressor
sweep:
  labelled.count: [40, 120]
  kernel: [auto, gaussian]
compare: [kernel]
validation: {folds: 5}
seeds: 3
