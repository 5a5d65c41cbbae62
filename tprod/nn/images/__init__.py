"""Classifying images with a tensor network."""
