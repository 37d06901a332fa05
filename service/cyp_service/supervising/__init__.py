"""The supervising process: it follows the store, verifies each model once, and keeps the workers running."""
