"""Kernels for GPUs: one form that all devices share, and a back end for each format."""
