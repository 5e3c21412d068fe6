"""The measurements behind docs/figures.md. Run them with scripts/figures."""
