"""The benchmarks that need episodes: speed against SB3, and reward after quantizing."""
