"""The default network of version 0.3.0, which is kept only so that its saved models predict."""
