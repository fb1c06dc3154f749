"""`HOCCRegressor`."""
