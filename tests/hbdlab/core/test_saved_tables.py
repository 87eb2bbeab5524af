from pathlib import Path

import pytest

from hbdlab.core.errors import InputError
from hbdlab.core.saved_tables import read_csv, read_numbers


def prices(text):
    return [row["usd"] for row in read_numbers(read_csv(text, Path("t.csv"), ["part", "usd"]), ["usd"])]


@pytest.mark.parametrize(
    "text",
    [
        "part,usd\na,28000\nb,6.8",
        'part,usd\na,"$28,000"\nb,$6.80',
        "part;usd\na;28.000\nb;6,8",
        "part;usd\na;28\u202f000\nb;6,8",
        "part\tusd\na\t2.8E4\nb\t6.8",
        'sep=,\nPrices, 2025\n\n Part , USD ,note\na,="28000",x\n,,\nPart,USD,note\n# cheap\nb,6.8',
        "```csv\npart,usd\na,\uff12\uff18000\nb,6.8\n```",
    ],
)
def test_numbers_are_read_however_they_were_saved(text):
    assert prices(text) == [28000, 6.8]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("part;usd\na;1.234", "row 2.*ambiguous.*thousands or decimals"),
        ("part;usd\na;1,5\nb;2.5", "row 3.*ambiguous"),
        ("part,usd\na,1,5", "row 2.*more cells"),
        ("part,usd\na,NaN", "row 2.*not a number"),
        ("part,usd\na,1e999", "row 2.*not a number"),
        ("part,usd,USD\na,1,2", "two columns are called usd"),
        ("part,price\na,1", "no column usd"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_by_name(text, message):
    with pytest.raises(InputError, match=message):
        prices(text)
