"""From fields to click yields: profiles, pair terms and the reducer."""
