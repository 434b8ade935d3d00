"""Ways to reach a ledger other than Python and the command line."""
