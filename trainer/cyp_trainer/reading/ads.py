"""The ads file."""

from cyp_model.ads import AD_FIELDS, Ad
from cyp_model.errors import CypError
from cyp_model.limits import MAX_ID_LENGTH, MAX_TEXT_LENGTH
from cyp_trainer.reading import faults, values
from cyp_trainer.reading.columns import AD_COLUMNS, ADS
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.paths import Paths, find_files
from cyp_trainer.reading.sources import Table
from cyp_trainer.reading.tables import open_tables
from cyp_trainer.reading.workspace import open_workspace

TEXTS = ("title", "body", "domain", "keyword")
FIELDS = ", ".join(AD_COLUMNS)


def read_ads(paths: Paths | None, options: ReadOptions | None = None) -> dict[str, Ad]:
    """In order of id. A blank field is None. An ad may be listed again, but not differently."""
    if paths is None:
        return {}
    with open_workspace(options or ReadOptions(), find_files(paths)) as work:
        declared = ", ".join(f"{name} VARCHAR" for name in AD_COLUMNS)
        work.run(f"CREATE TABLE ads ({declared}, file INTEGER, record BIGINT, fault VARCHAR)")
        tables = list(open_tables(work, ADS))
        if not tables:
            raise CypError(f"{work.files[0].name}: the file is empty. Export it again, or leave --ads out.")
        for table in tables:
            work.run(f"INSERT INTO ads {_parsed(table)}")
        if work.one("SELECT count(*) > count(DISTINCT ad_id) FROM ads")[0]:
            differs = f"[{FIELDS}] IS DISTINCT FROM first([{FIELDS}]) OVER same_ad"
            fault = faults.first_fault([(differs, "an earlier row describes this ad differently")])
            work.run(f"""
                CREATE OR REPLACE TABLE ads AS SELECT * REPLACE ({fault} AS fault) FROM ads
                WINDOW same_ad AS (PARTITION BY ad_id ORDER BY fault IS NOT NULL, file, record)
            """)
        faults.report(work, "SELECT file, record, fault, ad_id AS content FROM ads WHERE fault IS NOT NULL")
        ads = work.arrow(f"SELECT {FIELDS} FROM ads WHERE fault IS NULL ORDER BY ad_id")
    fields = [
        [None] * len(ads) if ads[name].null_count == len(ads) else ads[name].to_pylist() for name in AD_FIELDS
    ]
    return dict(zip(ads["ad_id"].to_pylist(), map(Ad, *fields), strict=True))


def _parsed(table: Table) -> str:
    types = table.types
    fields = [
        f"{values.text(name, types[name], blank='NULL')} AS {name}"
        if name in types
        else f"NULL::VARCHAR AS {name}"
        for name in AD_COLUMNS
    ]
    checks = [("ad_id IS NULL", "ad_id is blank")]
    for name in types:
        limit = MAX_TEXT_LENGTH if name in TEXTS else MAX_ID_LENGTH
        checks.append((values.is_longer(name, limit), f"{name} is over {limit} characters"))
        if name not in TEXTS:
            checks.append((values.is_rounded(name), f"{name} {values.ROUNDED}"))
    return f"""
        SELECT {FIELDS}, file, record, {faults.first_fault(checks)}
        FROM (SELECT {", ".join(fields)}, file, record, fault FROM ({table.sql}))
    """
