"""From rows to requests, and from those to sums by list. `lists` leads."""
