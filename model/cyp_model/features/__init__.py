"""From text and ids to the fields that feature families cross."""
