"""Matplotlib figures that need no display. Importing this does not import Matplotlib."""

import functools
import io
from typing import Any

from nid_stream.errors import NidStreamError


def create_figure(width: float, height: float) -> Any:
    """Return a figure of `width` by `height` inches, which notebooks display without `pyplot`."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise NidStreamError("plots need Matplotlib: pip install 'nid-stream[plot]'") from None
    figure: Any = Figure((width, height), layout="constrained")
    figure._repr_png_ = functools.partial(_render_png, figure)
    return figure


def _render_png(figure: Any) -> bytes:
    figure.savefig(content := io.BytesIO(), format="png")
    return content.getvalue()
