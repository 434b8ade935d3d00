"""Tools with which a model manages its own context."""
