# How much does the graph over the unlabelled rows help with few labels? The data are 1,797
# handwritten digits (Alpaydin and Kaynak 1998), as pixels and as edges.
data:
  generator: digits
  standardize: false
  test: unlabelled
model:
  type: multiview_classifier
sweep:
  labelled.per_class: [2, 10]
  gamma_w: {graph: auto, no_graph: 0}
compare: [gamma_w]
validation: {folds: 3}
seeds: 1  # the errors vary widely between draws of so few labels; give more to see that
