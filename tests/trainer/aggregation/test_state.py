import pyarrow.parquet as pq

from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_trainer.reading import ReadOptions
from tests.trainer.aggregation.logs import NEXT, request, run
from tests.trainer.reading.files import write


def test_a_column_that_joins_the_schema_is_blank_in_earlier_requests(tmp_path):
    out = tmp_path / "out"
    old = request("old", NEXT - 900, [0, 0])
    run(out, write(tmp_path / "old.csv", [old]))
    schema = DEFAULT_SCHEMA.plus(Column("source", "request"), Column("user's {group}", "request"))
    click = old | {"clicks": [0, 1], "source": "", "user's {group}": ""}
    new = request("new", NEXT - 800, [0, 0]) | {"source": "mail", "user's {group}": "b"}

    run(out, write(tmp_path / "new.csv", [click, new]), options=ReadOptions(schema=schema))

    rows = pq.read_table(out / "2024-01-01.parquet").sort_by("source").to_pylist()
    found = [(row["source"], row["user's {group}"], row["clicks"], row["impressions"]) for row in rows]
    assert found == [("", "", [0, 1], 1), ("mail", "b", [0, 0], 1)]
