# A curve for each patient, seen at some of ten hours. The columns' names give the hours.
data:
  generator: {type: doses, points: 60, share: 0.4}
  test: {fraction: 0.25}
model:
  type: functional
validation: {folds: 4}
