"""A question that the report answers, in a sentence and a short table."""

from dataclasses import dataclass, field

ROWS = 8
NAME_LENGTH = 80

Row = dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Section:
    question: str
    headline: str
    notes: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)  # at most ROWS
    text_columns: int = 1  # before those of numbers
    total: int = 0  # rows, had they all been listed
    view: str = "curves"  # the table that lists them all,
    filter: str = ""  # under this filter
