"""Products, transposes, inverses and norms under ⋆M."""
