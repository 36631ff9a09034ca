"""Reading a closure's variable, which may have no value yet."""

from types import CellType
from typing import Any

MISSING: Any = object()


def in_cell(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
