"""Forward and backward passes that are written by hand, for speed."""
