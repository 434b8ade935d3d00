"""Events, the session aggregate and its rules. No I/O and no clock."""
