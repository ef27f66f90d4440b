"""One contest for layers and models, on any device: its timing, results, tables and chart."""
