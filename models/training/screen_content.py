"""Renders text, interface elements and charts as training images.

python -m rdcodec.models.training.screen_content DIRECTORY
"""

import string
from pathlib import Path

import click
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

PAGE_SIDE, MIN_PANEL_SIDE = 768, 96
FONT_NAMES = (
    *("DejaVuSans", "DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif"),
    *("DejaVuSans-Oblique", "STIXGeneral", "STIXGeneralBol", "cmss10", "cmr10", "cmtt10"),
)
ALPHABET = list("eeetttaaoinshr" * 3 + string.ascii_lowercase * 2 + string.ascii_uppercase)
ALPHABET += [*string.digits, *".,:()/-"]

Color = tuple[int, ...]
Random = np.random.Generator


def _sample_color(rng: Random, brightness: float, max_chroma: float = 130) -> Color:
    chroma = max_chroma * rng.random() * rng.choice([0, 1]) * rng.uniform(-1, 1, 3)
    return tuple(np.clip(brightness + chroma, 0, 255).astype(int).tolist())


def _sample_font(rng: Random) -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{rng.choice(FONT_NAMES)}.ttf")
    return ImageFont.truetype(path, int(10 * 4 ** (rng.random() ** 2)))


def _sample_text(rng: Random, word_count: int) -> str:
    return " ".join("".join(rng.choice(ALPHABET, rng.integers(1, 10))) for _ in range(word_count))


def _draw_paragraphs(panel: Image.Image, foreground: float, rng: Random) -> None:
    draw, font, color = ImageDraw.Draw(panel), _sample_font(rng), _sample_color(rng, foreground)
    for top in range(6, panel.height, int(font.size * rng.uniform(1.15, 1.9))):
        color = _sample_color(rng, foreground, 200) if rng.random() < 0.2 else color
        draw.text((8, top), _sample_text(rng, int(rng.integers(16))), color, font)


def _draw_controls(panel: Image.Image, foreground: float, rng: Random) -> None:
    draw, font = ImageDraw.Draw(panel), _sample_font(rng)
    height, width = int(font.size * 1.9), int(font.size * rng.uniform(3, 9))
    gap, radius = int(rng.choice([0, 4, 10])), int(rng.choice([0, 3, 8]))
    outline = _sample_color(rng, rng.uniform(80, 200))
    for top in range(4, panel.height, height + gap):
        for left in range(4, panel.width, width + gap):
            fill = _sample_color(rng, abs(235 - foreground), 200) if rng.random() < 0.4 else None
            draw.rounded_rectangle((left, top, left + width, top + height), radius, fill, outline)
            position = left + 5, top + height // 5
            draw.text(position, _sample_text(rng, 1), _sample_color(rng, foreground, 0), font)


def _draw_chart(panel: Image.Image, foreground: float, rng: Random) -> None:
    factor = int(rng.choice([1, 3, 3]))  # Supersampling gives anti-aliased lines.
    canvas = panel.resize((panel.width * factor, panel.height * factor), Image.Resampling.NEAREST)
    draw, size = ImageDraw.Draw(canvas), np.array(canvas.size)
    grid_color = _sample_color(rng, (foreground + 2 * (255 - foreground)) / 3, 0)
    for offset in range(0, size.max(), factor * int(rng.integers(24, 80))):
        draw.rectangle((offset, 0, offset + factor - 1, size[1]), grid_color)
        draw.rectangle((0, offset, size[0], offset + factor - 1), grid_color)
    for _ in range(rng.integers(2, 9)):
        color = tuple(rng.integers(0, 256, 3).tolist())
        width = int(rng.integers(factor, 3 * factor + 1))
        if rng.random() < 0.5:
            count = int(rng.integers(4, 60))
            ordinates = rng.random() + rng.standard_normal(count).cumsum() / np.sqrt(16 * count)
            points = np.column_stack([np.linspace(0, 1, count), ordinates]) * size
            draw.line(points.ravel().tolist(), color, width, "curve")
        else:
            corner = rng.random(2) * size
            box = [*corner, *(corner + rng.uniform(0.03, 0.4, 2) * size)]
            draw_shape = draw.ellipse if rng.random() < 0.5 else draw.rectangle
            draw_shape(box, color, _sample_color(rng, foreground), width)
    panel.paste(canvas.reduce(factor))


def _draw_gradient(panel: Image.Image, foreground: float, rng: Random) -> None:
    """A smooth background, dithered as renderers do."""
    corners = np.array([_sample_color(rng, rng.uniform(0.1, 0.5) * 255, 60) for _ in range(4)])
    rows, columns = (np.linspace([1, 0], [0, 1], side) for side in panel.size[::-1])
    smooth = np.einsum("yi,xj,ijc->yxc", rows, columns, corners.reshape(2, 2, 3))
    dither = rng.choice([0, 1]) * rng.uniform(-1, 1, (*smooth.shape[:2], 1))
    panel.paste(Image.fromarray(np.clip(np.round(smooth + dither), 0, 255).astype(np.uint8)))


def render_page(size: tuple[int, int], rng: Random) -> Image.Image:
    """Return an RGB image of `size` (width, height), split recursively into random panels."""
    axis = int(size[1] > size[0])
    if size[axis] > max(2 * MIN_PANEL_SIDE, rng.uniform(0, PAGE_SIDE)):
        split = int(rng.integers(MIN_PANEL_SIDE, size[axis] - MIN_PANEL_SIDE))
        page = Image.new("RGB", size)
        for start, stop in ((0, split), (split, size[axis])):
            part = (size[0], stop - start) if axis else (stop - start, size[1])
            page.paste(render_page(part, rng), (0, start) if axis else (start, 0))
        return page
    is_dark = rng.random() < 0.3
    background = rng.uniform(0, 60) if is_dark else min(255, rng.uniform(225, 285))
    foreground = rng.uniform(180, 255) if is_dark else rng.uniform(0, 70)
    panel = Image.new("RGB", size, _sample_color(rng, background, 40))
    draw_functions = _draw_paragraphs, _draw_controls, _draw_chart, _draw_gradient
    draw_functions[rng.choice(len(draw_functions), p=(0.4, 0.22, 0.28, 0.1))](
        panel, foreground, rng
    )
    # Print in photographs and scans is slightly blurred.
    return panel.filter(ImageFilter.GaussianBlur(0.6)) if rng.random() < 0.1 else panel


@click.command()
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--count", type=click.IntRange(min=1), default=24, help="The number of images.")
@click.option("--seed", type=click.IntRange(min=0), default=0)
def write_pages(directory: Path, count: int, seed: int) -> None:
    """Write rendered pages to DIRECTORY as PNG files."""
    directory.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        page = render_page((PAGE_SIDE, PAGE_SIDE), np.random.default_rng([seed, index]))
        page.save(directory / f"screen-{seed}-{index:03}.png")


if __name__ == "__main__":
    write_pages()
