"""Tensor PCA."""
