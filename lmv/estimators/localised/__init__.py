"""`LocalisedRegressor` and the paper's toy model."""
