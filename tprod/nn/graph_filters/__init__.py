"""Networks of polynomial filters: TM-GCN on graphs, and VNNs on covariances."""
