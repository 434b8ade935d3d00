"""What the audit page reads. `reading` has the calls, and `whole` gathers it all for a report."""
