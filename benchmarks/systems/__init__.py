"""The speed of WebAssembly, and the cost of a call from Python."""
