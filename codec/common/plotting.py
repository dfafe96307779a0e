"""Matplotlib helpers that need no display and no global pyplot state."""

import io
from typing import Any

from matplotlib.figure import Figure
from numpy.typing import NDArray


def create_figure(
    row_count: int, column_count: int, axes_size: tuple[float, float]
) -> tuple[Figure, Any]:
    """Return a figure and its 2D array of axes, each about `axes_size` (width, height) inches."""
    size = axes_size[0] * column_count, axes_size[1] * row_count
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False)


def show_image(axes: Any, image: NDArray[Any], title: str = "", **options: Any) -> Any:
    """Draw `image` without ticks and return the artist. `options` go to `imshow`."""
    axes.set(title=title, xticks=[], yticks=[])
    return axes.imshow(image, **options)


def render_png(figure: Figure) -> bytes:
    """Return `figure` as a PNG file at 100 dpi."""
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()
