"""The part of an ad server that asks cyp-ranker which ads to show, and reports what it showed.

python examples/ad_server.py http://127.0.0.1:8000 "luxury watches" a1 a2 a3 >> clicks.jsonl
"""

import json
import os
import sys

from cyp_client import Client, ComposeRequest

url, query, *candidates = sys.argv[1:]  # The candidates are in the server's own order, best first.

# A real server keeps one client for its life. With a warm connection, tens of milliseconds are enough.
with Client(url, api_key=os.environ.get("CYP_API_KEY"), deadline=2.0) as cyp:
    request = ComposeRequest(query=query, candidates=candidates, explore=True)
    choice = cyp.choose(request, fallback=candidates[:2])
    cyp.feedback.shown(choice)  # And for each click: cyp.feedback.clicked(choice.request_id, ad_id)
    print(json.dumps(choice.log | {"clicks": [0] * len(choice.ads)}))
