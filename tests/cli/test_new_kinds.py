"""An entry in KINDS is all that a new kind of feature needs."""

import csv
import re

import pandas as pd
import pytest

from cyp_model import Ranker
from cyp_model.errors import RequestError
from cyp_model.schema.kinds import KINDS, Encoding, Kind
from tests.processes.command import run_cyp

LOG = """query,ad_id,impressions,clicks,length,added
k,a,9000,900,10m,2024-01-05
k,a,9000,600,1800,2024-01-20
k,a,9000,200,1h30m,2024-01-31
k,a,9000,1800,10m,2024-06-01
k,a,9000,500,N/A,N/A
k,b,9000,500,soon,N/A
"""


def seconds_of(text):
    match = re.fullmatch(r"(?:(\d+)h)?(?:(\d+)m)?", text)
    if not match:
        raise ValueError("write it like 1h30m")
    return 3600 * int(match[1] or 0) + 60 * int(match[2] or 0)


def test_new_kinds_are_read_alike_in_logs_requests_and_tables(tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "duration", Kind(encoding=Encoding.NUMBER, parse=seconds_of))
    monkeypatch.setitem(KINDS, "month", Kind(lambda text: text[:7]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CYP_STORE", raising=False)
    (tmp_path / "log.csv").write_text(LOG)
    (tmp_path / "ads.csv").write_text("ad_id,length\nc,1h30m\n")
    trained = run_cyp("train", "log.csv", "--ads", "ads.csv", "--feature", "length:duration,added:month")
    assert "Values of length read as missing: 1 (not a duration, such as 'soon')" in trained.stderr
    ranker = Ranker.load()
    assert ranker.model.manifest["feature_values"]["added"]["values"] == 2

    def rate(ad, **features):
        return ranker.rank("k", [[ad]], ads={ad: {"features": features}}).best.click_rates[0]

    rows = list(csv.DictReader(LOG.splitlines()))[:-1]
    rates = [rate("a", length=row["length"], added=row["added"]) for row in rows]
    assert rates == pytest.approx([int(row["clicks"]) / 9000 for row in rows], rel=0.1)
    assert rate("a", length=5400, added="2024-01-01") == rates[2]
    assert rate("c") == rate("c", length=5400) != rate("c", length=600)
    with pytest.raises(RequestError, match="length cannot be 'soon': write it like 1h30m"):
        rate("a", length="soon")

    scored = csv.DictReader(run_cyp("score", "log.csv", "--slots").stdout.splitlines())
    assert [float(row["click_rate"]) for row in scored][:-1] == rates
    assert ranker.score(pd.DataFrame(rows)).tolist() == rates
