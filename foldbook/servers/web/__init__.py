"""The audit as a web page."""
