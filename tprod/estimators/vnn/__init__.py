"""Covariance neural networks as estimators, and their baselines."""
