"""`cyp learn`: from the stream of feedback to an archive, and to an overlay on the active model."""
