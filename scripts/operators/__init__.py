"""Checks that a backend computes each graph right, or declines it."""
