"""What lets a search pass over most of a ledger. It only rules out: the text itself decides.

`vocabularies` lead from a word to the packs that have it, and `segments` from a body to the
events that name it. What either does not cover yet is read in full.
"""
