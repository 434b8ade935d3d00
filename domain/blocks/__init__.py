"""Summaries that stand in for messages: making them, switching them off and on, sweeping them."""
