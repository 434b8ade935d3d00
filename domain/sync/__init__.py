"""Making the conversation equal to the history that a host has sent."""
