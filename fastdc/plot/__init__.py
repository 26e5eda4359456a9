"""Pictures of a fitted model: `report` as one HTML page, `clusters` and `history` with Matplotlib."""

from fastdc.plot.figures import clusters, history
from fastdc.plot.page import report
from fastdc.plot.view import coordinates

__all__ = ["clusters", "coordinates", "history", "report"]
