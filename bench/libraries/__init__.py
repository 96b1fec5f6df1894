"""The peers that have kernels for only some workloads."""
