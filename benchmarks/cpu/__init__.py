"""The CPU benchmark. scripts/bench runs it, and docs/performance.md gives the method."""
