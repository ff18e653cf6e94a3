# A paper's experiment: lmv against two competitors and the standard baselines, on three tables
# that scikit-learn ships, at two label budgets. The hidden labels are the test.
datasets:
  iris: {generator: iris}
  wine: {generator: wine}
  breast_cancer: {generator: breast_cancer}
model:
  type: multiview_classifier
competitors:
  svm: {type: sklearn.svm.SVC, sweep: {C: [1, 10, 100]}}
  spreading: {type: sklearn.semi_supervised.LabelSpreading, kernel: knn, sweep: {alpha: [0.2, 0.8]}}
sweep:
  labelled.per_class: [3, 10]
validation: {folds: 3}
seeds: 3
