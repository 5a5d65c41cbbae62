"""The default model: a TM-GCN layer under a learned bank of causal M's, at exact event times."""
