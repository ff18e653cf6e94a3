# How well can each patient's curve be predicted, if it is seen at only some of ten hours?
# The columns' names give the hours.
data:
  generator: {type: doses, points: 60, share: 0.4}
  test: {fraction: 0.25}
model:
  type: functional
validation: {folds: 4}
