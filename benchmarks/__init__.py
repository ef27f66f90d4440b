"""Benchmarks of convc on CPUs and GPUs."""
