"""The saving and the CPU time of reversible JPEG, for each JPEG file in a directory."""

import time
from collections.abc import Iterator
from pathlib import Path

import click

import rdcodec
from rdcodec.benchmarks.markdown import print_markdown_table
from rdcodec.formats.discovery import find_images

COLUMNS = ("File", "Megapixels", "Bytes", "Saving", "Compress (s)", "Restore (s)")


def iter_rows(paths: list[Path]) -> Iterator[list[str]]:
    """Yield a row for each of `paths`. The times are CPU seconds on one thread."""
    for path in paths:
        source = path.read_bytes()
        start = time.process_time()
        bitstream = rdcodec.compress(source, lossless=True, threads=1)
        compressed = time.process_time()
        if rdcodec.decompress_jpeg(bitstream, threads=1) != source:
            raise click.ClickException(f"{path} was not restored exactly")
        seconds = compressed - start, time.process_time() - compressed
        summary = rdcodec.info(bitstream)
        yield [
            path.name,
            f"{summary['width'] * summary['height'] / 1e6:.1f}",
            f"{len(source):,}",
            f"{1 - len(bitstream) / len(source):.1%}",
            *(f"{value:.2f}" for value in seconds),
        ]


@click.command(help=__doc__)
@click.argument("directory", type=click.Path(exists=True, path_type=Path))
def main(directory: Path) -> None:
    paths = [path for path in find_images(directory) if path.suffix.lower() in (".jpg", ".jpeg")]
    print_markdown_table(COLUMNS, iter_rows(paths))


if __name__ == "__main__":
    main()
