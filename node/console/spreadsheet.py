"""The worklist as a CSV file."""

import csv
from collections.abc import Iterator
from io import StringIO

from boneage.inference.spreadsheet import as_text
from boneage.node.console import studies
from boneage.node.ledger.worklist import Search
from boneage.node.runtime.actor import Actor

_INTERVAL = ("interval_low_months", "interval_high_months")
_COLUMNS = [
    part for name in studies.Summary.model_fields for part in (_INTERVAL if name == "interval_months" else [name])
]
_BATCH = 500


def worklist_csv(actor: Actor, search: Search) -> Iterator[str]:
    """Every match, a batch at a time, so that memory does not grow with the ledger."""
    yield "\N{BYTE ORDER MARK}" + ",".join(_COLUMNS) + "\r\n"  # without the mark, Excel garbles names
    while True:
        page = studies.page(actor, search, _BATCH, action="exported")
        writer = csv.DictWriter(text := StringIO(), _COLUMNS)
        for summary in page.studies:
            cells = summary.model_dump(mode="json")
            cells |= zip(_INTERVAL, cells.pop("interval_months") or (), strict=False)
            writer.writerow({name: as_text(cell) if isinstance(cell, str) else cell for name, cell in cells.items()})
        yield text.getvalue()
        if page.next is None:
            return
        search = search.model_copy(update={"before": page.next})
