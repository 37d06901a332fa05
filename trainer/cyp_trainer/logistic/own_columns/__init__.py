"""Learns from a user's own columns: each alone, the crosses that the clicks ask for, and small trees."""
