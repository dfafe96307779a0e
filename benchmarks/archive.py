"""`python -m rdcodec.benchmarks.archive PHOTOGRAPH`: the archive commands' time and memory.

The small files are crops of PHOTOGRAPH, and the gallery shows it resized to 12 megapixels. The
gallery's rows need Playwright, which is in the development group, and `chromium` on PATH.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from statistics import median

import click
import numpy as np
from PIL import Image, ImageOps

import rdcodec
from rdcodec.benchmarks.command_line import EXISTING_FILE
from rdcodec.benchmarks.markdown import print_markdown_table
from rdcodec.benchmarks.processes import IMPORT_BASELINE, RDCODEC, measure_process
from rdcodec.formats.reading import read_rgb

SMALL_WIDTH, SMALL_HEIGHT = 256, 192
LARGE_SIZE = (4000, 3000)
JPEG_QUALITY = 92
SINGLE_FILE_REPEATS = 5
# In order: each command reads what an earlier one wrote.
COMMANDS = {
    "compress": "compress photos --output-dir lossy -q 30 --copy-others --skip-if-larger",
    "compress, rerun": "compress photos --output-dir lossy -q 30 --copy-others --skip-if-larger",
    "compress --lossless": "compress photos --output-dir exact --lossless --json",
    "info": "info lossy",
    "verify": "verify lossy",
    "verify --against": "verify lossy --against photos",
    "decompress --format original, lossy": "decompress lossy --output-dir a --format original",
    "decompress --format original, reversible": "decompress exact --output-dir b --format original",
    "decompress --downscale 8": "decompress lossy --output-dir c --downscale 8",
}
VIEWPORT_WIDTH, VIEWPORT_HEIGHT = 1280, 720
# Counts the visible thumbnails once all of them are loaded, and is 0 until then.
COUNT_LOADED_THUMBNAILS = """() => {
    const visible = [...document.querySelectorAll(".cell img")].slice(0, 100)
        .filter((image) => image.getBoundingClientRect().top < innerHeight);
    return visible.every((image) => image.naturalWidth) ? visible.length : 0;
}"""


def write_crops(photograph: Image.Image, directory: Path, count: int) -> None:
    """Write `count` small JPEG files, each a different crop of `photograph`, to `directory`."""
    directory.mkdir(parents=True)
    limits = (photograph.width - SMALL_WIDTH, photograph.height - SMALL_HEIGHT)
    for index, (left, top) in enumerate(np.random.default_rng(0).integers(0, limits, (count, 2))):
        crop = photograph.crop((left, top, left + SMALL_WIDTH, top + SMALL_HEIGHT))
        crop.save(directory / f"{index:04}.jpg", quality=JPEG_QUALITY)


def measure_commands(photograph: Image.Image, count: int) -> dict[str, tuple[float, int]]:
    """Return the seconds and the peak bytes of each of `COMMANDS` on `count` new files."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_crops(photograph, Path("photos"), count)
        return {name: measure_process(*RDCODEC, *line.split()) for name, line in COMMANDS.items()}


def iter_command_rows(photograph: Image.Image, file_count: int) -> Iterator[list[str]]:
    """Yield each command's row. Times on one file are medians, as is the baseline's."""
    baselines, single_runs = [], []
    for _ in range(SINGLE_FILE_REPEATS):
        baselines.append(measure_process(*IMPORT_BASELINE)[0])
        single_runs.append(measure_commands(photograph, 1))
    for name, (batch_seconds, batch_bytes) in measure_commands(photograph, file_count).items():
        seconds, peak_bytes = map(median, zip(*(run[name] for run in single_runs), strict=True))
        yield [
            f"`{name}`",
            f"{seconds * 1e3:.0f} ms",
            f"{seconds / median(baselines):.2f}",
            f"{peak_bytes / 1e6:.0f} MB",
            f"{batch_seconds:.1f} s",
            f"{batch_bytes / 1e6:.0f} MB",
        ]


def measure_first_screen(data: bytes, file_count: int, chromium: str) -> tuple[float, int]:
    """Return the seconds from starting `view` until its first screen is complete, and its size.

    The directory holds `file_count` hard links to the bitstream `data`. The browser is running.
    """
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        (first_path := Path(directory, "0000.rdc")).write_bytes(data)
        for index in range(1, file_count):
            os.link(first_path, first_path.with_stem(f"{index:04}"))
        page = playwright.chromium.launch(
            executable_path=chromium,
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        ).new_page(viewport={"width": VIEWPORT_WIDTH, "height": VIEWPORT_HEIGHT})
        start = time.perf_counter()
        command = [sys.executable, *RDCODEC, "view", directory, "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                assert server.stdout
                page.goto(server.stdout.readline().decode().strip(), wait_until="commit")
                while not (thumbnail_count := page.evaluate(COUNT_LOADED_THUMBNAILS)):
                    if time.perf_counter() - start > 120:
                        raise click.ClickException("the gallery did not load within 120 s")
                    time.sleep(0.05)
                return time.perf_counter() - start, thumbnail_count
            finally:
                server.terminate()


def iter_gallery_rows(
    photograph: Image.Image, file_count: int, chromium: str
) -> Iterator[list[str]]:
    """Yield the first screen's time for lossy and for reversible 12-megapixel bitstreams."""
    photograph.save(jpeg := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
    bitstreams = {
        "Lossy": rdcodec.compress(photograph),
        "Reversible JPEG": rdcodec.compress(jpeg.getvalue(), lossless=True),
    }
    for name, data in bitstreams.items():
        seconds, thumbnail_count = measure_first_screen(data, file_count, chromium)
        yield [name, str(thumbnail_count), f"{seconds:.1f} s"]


@click.command(help=__doc__)
@click.argument("path", metavar="PHOTOGRAPH", type=EXISTING_FILE)
@click.option("--file-count", type=click.IntRange(min=1), default=1000, show_default=True)
def main(path: Path, file_count: int) -> None:
    photograph = ImageOps.fit(Image.fromarray(read_rgb(path)), LARGE_SIZE)
    header = ["Command", "1 file", "Ratio to the imports", "Peak memory"]
    print_markdown_table(
        [*header, f"{file_count:,} files", "Peak memory"], iter_command_rows(photograph, file_count)
    )
    click.echo()
    chromium = shutil.which("chromium")
    if not chromium:
        raise click.ClickException("the gallery's rows need chromium on PATH")
    print_markdown_table(
        [f"`view` of {file_count:,} files", "Thumbnails", "First screen"],
        iter_gallery_rows(photograph, file_count, chromium),
    )


if __name__ == "__main__":
    main()
