"""Whole models as workloads, and the checks and timings that only they have."""
