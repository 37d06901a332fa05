"""The largest request that is scored. Each limit is well above real use."""

MAX_DEPTH = 32  # ads in a list
MAX_POSITION = 1_000  # on a page
MAX_LISTS = 10_000
MAX_CANDIDATES = 1_000
MAX_ADS = 5_000  # sent with their text
MAX_DISTINCT_ADS = 10_000  # in all the lists of a request
MAX_ID_LENGTH = 256
MAX_QUERY_LENGTH = 2_048
MAX_TEXT_LENGTH = 2_048
MAX_COLUMNS = 200  # of a schema
MAX_ITEMS = 32  # Features read this many of a list of categories.
