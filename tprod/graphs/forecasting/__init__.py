"""Forecasts of series on the nodes of a fixed graph."""
