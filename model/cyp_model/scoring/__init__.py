"""From features to click yields: each ad's terms, what ads do to each other, and the sum over a list."""
