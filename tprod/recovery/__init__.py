"""Low-rank tensors from corrupted or incomplete ones."""
