"""The models of the TM-GCN paper (Malik et al., 2021), which work on whole windows."""
