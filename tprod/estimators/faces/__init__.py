"""Face recognition by tensor PCA, and its evaluation."""
