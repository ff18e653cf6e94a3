"""From a table or a generator to the inputs, labels and folds of one setting."""
