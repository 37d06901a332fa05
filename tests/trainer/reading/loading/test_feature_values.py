import numpy as np
import pyarrow as pa
import pytest

from cyp_model.errors import CypError
from cyp_model.schema import Column
from cyp_trainer.reading.loading.feature_values import FeatureCells, kind_of


def read(cells, kind=None):
    """The kind, the values and the notices."""
    cells = FeatureCells(pa.chunked_array([cells]))
    kind = kind or kind_of(cells)
    notices = []
    values, labels = cells.read(Column("f", "slot", kind), notices.append)
    if labels is None:
        return kind, [None if np.isnan(value) else value for value in values], notices
    return kind, [labels[code] for code in values], notices


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (
            ["1", " 2.5", "-1e3", "", None, "NULL", "NaN", "NA", "None", "inf"],
            "number",
            [1, 2.5, -1000] + [None] * 7,
        ),
        ([0.5, None, np.inf, 1e300], "number", [0.5, None, None, 3e38]),
        (["0.5", "1e300", "100000000000000000000"], "number", [0.5, 3e38, 1e20]),
        (["0", "1"], "number", [0, 1]),
        (["19,9", "1.234", "1,234", "1.234,5", "1 234,5 €"], "number", [19.9, 1234, 1.234, 1234.5, 1234.5]),
        (["19.9", "1.234", "1,234", "$1,234.5", "12.5%"], "number", [19.9, 1.234, 1234, 1234.5, 0.125]),
        (["\u22127", "(7.5)", "7-", "-$7", "+7", "\uff17"], "number", [-7, -7.5, -7, -7, 7, 7]),
        (["999", "1,234"], "number", [999, 1234]),
        (["TRUE", "no", "", "1"], "boolean", [1, 0, None, 1]),
        (["007", "7"], "category", ["007", "7"]),
        (["9007199254740993", "9007199254740992"], "category", ["9007199254740993", "9007199254740992"]),
        (["0", "1", "2", "3+"], "category", ["0", "1", "2", "3+"]),
        (
            ["Café  CRÈME", "none", "NULL", "Pots | Exact", "[gone]"],
            "category",
            ["café crème", "none", "", "pots | exact", "[gone]"],
        ),
        (["", None], "category", ["", ""]),
        (
            ["A|b", '["c|d", null, 7]', "['e', 'f']", "[]", "g|N/A", ""],
            "categories",
            ["a\nb", "c|d\n7", "e\nf", "", "g", ""],
        ),
    ],
)
def test_the_cells_show_their_kind(cells, kind, values):
    assert read(cells) == (kind, values, [])


def test_a_stated_kind_reads_every_spelling_alike():
    assert read([17.0, None], "category") == read(["17.0", ""], "category") == ("category", ["17", ""], [])
    assert read([1.0, 0.0], "boolean") == read(["Y", "n"], "boolean") == ("boolean", [1, 0], [])
    assert read(["NA", "aB"], "id") == ("id", ["NA", "aB"], [])
    assert read(["007"], "number") == ("number", [7], [])
    assert read(["|".join(map(str, range(40)))])[1] == ["\n".join(map(str, range(32)))]


def test_a_few_words_among_numbers_are_missing_with_a_notice():
    kind, values, notices = read([*"12345", "unrated", "unrated"])
    assert (kind, values) == ("number", [1, 2, 3, 4, 5, None, None])
    assert notices == ["Values of f read as missing: 2 (not a number, such as 'unrated')"]
    assert read(["1.5", "2", "about 3"])[:2] == ("number", [1.5, 2, None])
    assert read(["a", "b" * 257])[1] == ["a", ""]
    with pytest.raises(CypError, match="Every value of f is not a number, such as 'a'"):
        read(["a", ""], "number")
