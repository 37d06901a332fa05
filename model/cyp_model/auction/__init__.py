"""Prices each shown ad's click, by comparing the best list with the others that could have been shown."""
