"""Pictures of a fitted model: `clusters` and `history` with Matplotlib, and `report` as one HTML page."""

from fastdc.plot.figures import clusters, history
from fastdc.plot.page import report

__all__ = ["clusters", "history", "report"]
