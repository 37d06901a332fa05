"""Learns shown lists one after another. Live feedback and large logs both go through here."""
