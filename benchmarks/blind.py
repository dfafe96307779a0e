"""`python -m rdcodec.benchmarks.blind`: a blind comparison of rdcodec with a baseline codec."""

import io
import json
import math
import random
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageDraw
from scipy.stats import binomtest

from rdcodec.benchmarks.codecs import BASELINES, Codec, build_rdcodec
from rdcodec.benchmarks.command_line import EXISTING_FILE, list_images, run_script
from rdcodec.common.arrays import Samples
from rdcodec.common.filesystem import write_atomically
from rdcodec.common.quality import compute_bpp
from rdcodec.errors import CorruptDataError, wrap_errors
from rdcodec.formats.reading import read_rgb
from rdcodec.options import DEFAULT_TUNE, TUNES

SIDES, TIE = ("A", "B"), "="
CAPTION_HEIGHT, GAP = 22, 8

Point = tuple[int, int]  # (x, y) in pixels.


@dataclass(frozen=True)
class Trial:
    """One entry of the key. `box` is (left, top, right, bottom); sizes are of the whole files."""

    image: str
    box: tuple[int, int, int, int]
    rdcodec_side: str
    rdcodec_bytes: int
    baseline_bytes: int
    baseline_bpp: float


def _choose_centers(shape: Sequence[int], size: int, count: int, rng: random.Random) -> list[Point]:
    """Return up to `count` random cell centers of a randomly offset grid, so no crops overlap."""
    rows, columns = (
        range(rng.randint(0, length % size) + size // 2, length - (size - 1) // 2, size) or [0]
        for length in shape[:2]
    )
    centers = [(x, y) for y in rows for x in columns]
    return rng.sample(centers, min(count, len(centers)))


@dataclass(frozen=True)
class TrialBuilder:
    """Encodes with `baseline` at `setting`, and with `candidate` at `size_ratio` of that size."""

    candidate: Codec
    baseline: Codec
    setting: float
    size_ratio: float
    crop_size: int
    rng: random.Random

    def iter_trials(
        self, name: str, original: Samples, centers: Sequence[Point]
    ) -> Iterator[tuple[Trial, list[Samples]]]:
        """Yield a trial for each (x, y) in `centers`, with its crops: A, the original and B."""
        candidate, baseline, shape = self.candidate, self.baseline, original.shape[:2]
        assert candidate.encode_to_size
        baseline_data = baseline.encode(original, self.setting)
        data = candidate.encode_to_size(original, int(self.size_ratio * len(baseline_data)))
        images = candidate.decode(data), original, baseline.decode(baseline_data)
        height, width = (min(self.crop_size, length) for length in shape)
        for x, y in centers:
            left = max(0, min(x - width // 2, shape[1] - width))
            top = max(0, min(y - height // 2, shape[0] - height))
            crops = [image[top : top + height, left : left + width].copy() for image in images]
            box, side = (left, top, left + width, top + height), self.rng.choice(SIDES)
            bpp = compute_bpp(len(baseline_data), *shape)
            trial = Trial(name, box, side, len(data), len(baseline_data), bpp)
            yield trial, crops if side == SIDES[0] else crops[::-1]


def _read_centers(path: Path, image_names: Collection[str]) -> dict[str, list[Point]]:
    with wrap_errors(f"cannot read {path}", CorruptDataError):
        items = json.loads(path.read_bytes()).items()
        centers = {name: [(int(x), int(y)) for x, y in points] for name, points in items}
    if unknown := centers.keys() - image_names:
        raise click.UsageError(f"{path} names images that are not in SOURCES: {sorted(unknown)}")
    return centers


def _render_sheet(crops_by_number: Mapping[int, list[Samples]], crop_size: int, zoom: int) -> bytes:
    column_pitch, row_pitch = crop_size * zoom + GAP, crop_size * zoom + CAPTION_HEIGHT
    sheet = Image.new("RGB", (3 * column_pitch - GAP, len(crops_by_number) * row_pitch), "gray")
    for row, (number, crops) in enumerate(crops_by_number.items()):
        for column, name in enumerate((SIDES[0], "original", SIDES[1])):
            left, top = column * column_pitch, row * row_pitch
            ImageDraw.Draw(sheet).text((left + 4, top + 3), f"{number} {name}", font_size=15)
            zoomed = Image.fromarray(np.repeat(np.repeat(crops[column], zoom, 0), zoom, 1))
            sheet.paste(zoomed, (left, top + CAPTION_HEIGHT))
    sheet.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def parse_answers(text: str, trial_count: int) -> dict[int, str]:
    """Return the answer to every trial. A line is a number, then A, B or =, then any comment."""
    answers: dict[int, str] = {}
    for line_number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        match = re.fullmatch(r"\s*(\d+)[\s.,:;]*([AB=])(?:[\s,;#].*)?", line.upper())
        if not match or int(match[1]) in answers or not 1 <= int(match[1]) <= trial_count:
            raise click.ClickException(
                f"line {line_number}: expected a new trial number from 1 to {trial_count}, "
                f"then A, B or =, got {line!r}"
            )
        answers[int(match[1])] = match[2]
    if missing := [number for number in range(1, trial_count + 1) if number not in answers]:
        raise click.ClickException(f"trials without an answer: {', '.join(map(str, missing))}")
    return answers


@click.group()
def main() -> None:
    """Create sheets of unlabeled crops, judge them without the key, then score the answers."""


@main.command("create")
@click.argument("sources", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--output-dir", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--key", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option("--tune", type=click.Choice(TUNES), default=DEFAULT_TUNE)
@click.option("--model", type=EXISTING_FILE, help="A model file, instead of a tune.")
@click.option("--codec", type=click.Choice(list(BASELINES)), default="avif-iq", show_default=True)
@click.option(
    "--setting", type=click.FloatRange(0, 100), default=45, help="The baseline's quality."
)
@click.option("--size-ratio", type=click.FloatRange(0.01, 100), default=0.7, show_default=True)
@click.option("--count", type=click.IntRange(min=1), default=40, help="The number of trials.")
@click.option(
    "--centers",
    type=EXISTING_FILE,
    help='Instead of --count random crops, those in a JSON file: {"a.png": [[x, y], ...]}.',
)
@click.option("--crop-size", type=click.IntRange(16, 2048), default=256, show_default=True)
@click.option("--zoom", type=click.IntRange(1, 8), default=2, show_default=True)
@click.option("--rows", type=click.IntRange(1, 16), default=2, help="Trials on each sheet.")
@click.option("--seed", type=int, help="[default: random, so that the judge cannot know the key]")
def create_sheets(
    sources: Sequence[Path],
    output_dir: Path,
    key: Path,
    tune: str,
    model: Path | None,
    codec: str,
    setting: float,
    size_ratio: float,
    count: int,
    centers: Path | None,
    crop_size: int,
    zoom: int,
    rows: int,
    seed: int | None,
) -> None:
    """Encode the whole images in SOURCES, and write sheets of shuffled crops and their key."""
    if key.exists() or any(output_dir.glob("*")):
        raise click.UsageError("--key must not exist, and --output-dir must be empty")
    rng, codecs = random.Random(seed), (build_rdcodec(model or tune), BASELINES[codec])
    builder = TrialBuilder(*codecs, setting, size_ratio, crop_size, rng)
    paths = [path for source in sources for path in list_images(source)]
    if centers:
        centers_by_name = _read_centers(centers, [path.name for path in paths])
        paths = [path for path in paths if path.name in centers_by_name]
    else:
        paths = rng.sample(paths, min(count, len(paths)))
    trials: list[tuple[Trial, list[Samples]]] = []
    for index, path in enumerate(paths):
        original, quota = read_rgb(path), math.ceil((count - len(trials)) / (len(paths) - index))
        points = (
            centers_by_name[path.name]
            if centers
            else _choose_centers(original.shape, crop_size, quota, rng)
        )
        trials += builder.iter_trials(str(path), original, points)
    rng.shuffle(trials)
    for directory in (output_dir, key.parent):
        directory.mkdir(parents=True, exist_ok=True)
    for start in range(0, len(trials), rows):
        crops = {start + 1 + i: crops for i, (_, crops) in enumerate(trials[start : start + rows])}
        sheet = _render_sheet(crops, crop_size, zoom)
        write_atomically(output_dir / f"sheet{start // rows + 1:02}.png", sheet)
    document = {"codecs": [x.label for x in codecs], "trials": [asdict(x) for x, _ in trials]}
    write_atomically(key, json.dumps(document, indent=1).encode())
    click.echo(
        f"Wrote {len(trials)} trials to {output_dir}. Answer each with a line: 1 A, 2 B, 3 ="
    )


@main.command("score")
@click.argument("answers", type=EXISTING_FILE)
@click.option("--key", type=EXISTING_FILE, required=True)
def score_answers(answers: Path, key: Path) -> None:
    """Count the trials in ANSWERS in which rdcodec was judged better, equal and worse."""
    document = json.loads(key.read_bytes())
    trials = [Trial(**fields) for fields in document["trials"]]
    choices = parse_answers(answers.read_text("utf-8-sig"), len(trials))
    outcomes = Counter(
        {trial.rdcodec_side: "better", TIE: "equal"}.get(choices[number], "worse")
        for number, trial in enumerate(trials, 1)
    )
    size_ratio = np.mean([trial.rdcodec_bytes / trial.baseline_bytes for trial in trials])
    bpp = np.mean([trial.baseline_bpp for trial in trials])
    result = binomtest(len(trials) - outcomes["worse"], len(trials))
    low, high = result.proportion_ci(method="wilson")
    candidate, baseline = document["codecs"]
    click.echo(
        f"{candidate} at {size_ratio:.0%} of the size of {baseline} ({bpp:.2f} bpp): "
        f"{outcomes['better']} better, {outcomes['equal']} equal, {outcomes['worse']} worse\n"
        f"Equal or better: {result.statistic:.0%} (95% interval {low:.0%} to {high:.0%})"
    )


if __name__ == "__main__":
    run_script(main)
