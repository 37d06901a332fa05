"""From the database's results to arrays, with each feature's kind and level."""
