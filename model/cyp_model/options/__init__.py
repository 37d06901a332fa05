"""What a request can ask to be told besides its list: a log row, an explanation, and click scores."""
