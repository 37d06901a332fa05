"""Cuts a log that is too large for memory into parts in order of time, and draws a sample of it."""
