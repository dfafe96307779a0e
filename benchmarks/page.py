"""The benchmark's results as one self-contained HTML page."""

import base64
import io
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template

from PIL import Image

from rdcodec.benchmarks.equal_size import Comparison, DecodedImage
from rdcodec.benchmarks.summary import Table
from rdcodec.image.raster import crop_center

MAX_IMAGE_SHAPE = (512, 768)


def _to_data_url(data: bytes, subtype: str) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(data).decode()}"


def _render_image(image: DecodedImage, css_class: str) -> str:
    file, pixels = io.BytesIO(), crop_center(image.pixels, *MAX_IMAGE_SHAPE)
    Image.fromarray(pixels).save(file, "WEBP", lossless=True, method=1)
    url = _to_data_url(file.getvalue(), "webp")
    return f'<img class="{css_class}" alt="{escape(image.codec_label)}" src="{url}">'


def _render_comparison(comparison: Comparison) -> str:
    images = {"candidate": comparison.candidate, "baseline": comparison.baseline}
    captions = "".join(
        f"<span>{escape(image.codec_label)}: {image.caption}</span>" for image in images.values()
    )
    layers = "".join(_render_image(image, css_class) for css_class, image in images.items())
    return (
        f"<figure><figcaption>{captions}</figcaption>"
        f'<div class="view"><div class="stack">{layers}</div>'
        '<input type="range" value="50" aria-label="Split position"></div></figure>'
    )


def _render_table(table: Table) -> str:
    def render_row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    header, *rows = table.rows
    body = render_row(header, "th") + "".join(render_row(cells, "td") for cells in rows)
    return f"<p>{escape(table.caption)}</p>\n<table>{body}</table>"


def render_page(
    title: str, curves_png: bytes, tables: Sequence[Table], comparisons: Sequence[Comparison]
) -> bytes:
    """Return index.html, with the plot, the tables and a split view of each comparison."""
    template = Template((files("rdcodec.benchmarks") / "page.html").read_text("utf-8"))
    labels = (f"{x.baseline.codec_label} on {x.image_name}" for x in comparisons)
    return template.substitute(
        title=escape(title),
        curves=_to_data_url(curves_png, "png"),
        tables="\n".join(map(_render_table, tables)),
        options="".join(f"<option>{escape(label)}</option>" for label in labels),
        figures="\n".join(map(_render_comparison, comparisons)),
    ).encode(errors="replace")
