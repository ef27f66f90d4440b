"""Refits the prices of the CPU cost model."""
