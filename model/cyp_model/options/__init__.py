"""What both routes can be asked for besides clicks: revenue, exploration, a log row, explanations."""
