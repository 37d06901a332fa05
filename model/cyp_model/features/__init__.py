"""From a search and an ad to their features. Training and serving run these same kernels."""
