"""The t-SVD and its relatives."""
