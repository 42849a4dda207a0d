"""Sparse derivatives of host functions. Their patterns are found by running them."""
