"""The public estimators: each reads its parameters and data, and keeps the fitted model as `model_`."""
