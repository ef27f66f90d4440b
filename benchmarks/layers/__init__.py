"""Single layers as workloads."""
