"""Work on the ledger as a whole: checking, rebuilding, erasing and copying it."""
