"""What every kernel builds on: keys for strings, a hash table, and a few machine instructions."""
