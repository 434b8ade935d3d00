"""Reading a session for people: what is where, what happened, and what changed."""
