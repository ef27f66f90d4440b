"""The CPU benchmark. scripts/bench runs it, and docs/layer-performance.md gives the method."""
