"""Foldbook against the floors and its peers, as ratios measured in one run."""
