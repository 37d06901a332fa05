"""The lists that `cyp score` scores."""

from cyp_model.errors import CypError
from cyp_model.lists import Lists
from cyp_trainer.reading import arrays, faults, impressions, rows
from cyp_trainer.reading.columns import LISTS, SETTING
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.paths import Paths, find_files
from cyp_trainer.reading.requests import Grouping
from cyp_trainer.reading.workspace import open_workspace


def read_lists(paths: Paths, options: ReadOptions | None = None) -> Lists:
    """In the order of the input, with queries and contexts not yet normalised."""
    with open_workspace(options or ReadOptions(), find_files(paths)) as work:
        survey = rows.open_rows(work, LISTS)
        if len(survey.shapes) != 1:
            problem = "have different shapes. Score each alone" if survey.shapes else "are empty. Name others"
            raise CypError(f"The files of lists {problem}.")
        picked = ", ".join(["time", "ads", *(name for name in SETTING if name in survey.columns)])
        if "per_list" in survey.shapes:
            # Rows that share a request_id are the candidates of one request, and each gets its score.
            faults.report(work, rows.bad_rows(survey.shapes))
            order = "ORDER BY file, record" if len(work.files) > 1 else ""
            return arrays.to_lists(work.arrow(f"SELECT {picked} FROM per_list WHERE fault IS NULL {order}"))
        rows.survey_rows(work, survey)
        if bad_rows := impressions.gather(work, survey, Grouping(kept_apart="true")):
            faults.report(work, bad_rows)
        places = (
            "SELECT request_id::VARCHAR AS request_id, min((file, record)) AS place FROM per_ad GROUP BY 1"
        )
        in_order = f"SELECT {picked} FROM impressions JOIN ({places}) USING (request_id) ORDER BY place"
        return arrays.to_lists(work.arrow(in_order))
