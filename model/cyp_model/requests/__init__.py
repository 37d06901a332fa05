"""Requests and responses, and the way from their JSON to arrays."""
