"""How results are laid out and written."""
