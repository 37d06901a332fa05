"""The `cyp` command."""
