"""From cells to checked rows, with the raw tables joined to them. `rows` leads."""
