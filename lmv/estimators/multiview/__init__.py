"""`MultiviewRegressor` and `MultiviewClassifier`."""
