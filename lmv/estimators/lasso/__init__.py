"""`GroupLassoRegressor`."""
