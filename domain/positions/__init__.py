"""Where messages stand: sets of places, their reading order, and blocks laid over them."""
