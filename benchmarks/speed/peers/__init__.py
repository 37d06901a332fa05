"""What the product is timed against. These modules run in the peers' own virtual environments."""
