"""`rdcodec train`."""

import shlex
import signal
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rdcodec.cli.console import print_message
from rdcodec.cli.parameters import (
    DIRECTORY_OR_FILE,
    POSITIVE_NUMBER,
    FiniteFloatRange,
    format_examples,
)
from rdcodec.common.quality import DISTORTIONS
from rdcodec.errors import CodecError, FileAccessError
from rdcodec.formats.discovery import find_images
from rdcodec.models.network.architecture import Architecture
from rdcodec.models.training.config import OBJECTIVES, OPTIMIZERS, PRECISIONS, TrainingConfig
from rdcodec.models.training.termination import handle_sigterm
from rdcodec.options import TUNES

if TYPE_CHECKING:
    from rdcodec.models.training.state import TrainingState

DEFAULT_MINUTES, DEMONSTRATION_MINUTES = 120.0, 3.0
FINE_TUNING_LEARNING_RATE, DEMONSTRATION_LEARNING_RATE = 1e-3, 1e-4
DEMONSTRATION_TUNE = "psnr"
# The value of --xla -> the modules that it imports, and the extras that install them.
REQUIREMENTS = {
    None: (("tensorflow_compression", "skimage", "safetensors"), "train"),
    "export": (("tensorflow_compression", "skimage", "jax"), "train,xla"),
    "run": (("jax", "safetensors", "threadpoolctl"), "xla"),
}


@click.command(
    epilog=format_examples("rdcodec train photos --init psnr --minutes 30 --output my.rdm")
)
@click.argument("data", nargs=-1, type=DIRECTORY_OR_FILE)
@click.option(
    "--lambda",
    "rd_lambda",
    type=FiniteFloatRange(1e-4, 1),
    help="Specialize for bpp + lambda * MSE. Without it the model covers every rate.",
)
@click.option(
    "--distortion",
    type=click.Choice(list(DISTORTIONS)),
    default=TrainingConfig.distortion,
    help="The distortion term of the loss.",
)
@click.option(
    "--objective",
    type=click.Choice(OBJECTIVES),
    default=TrainingConfig.objective,
    help="The objective before the rounded phase.",
)
@click.option(
    "--rv",
    "propagate_variance",
    is_flag=True,
    help="Propagate the variance of the noise instead of sampling it.",
)
@click.option(
    "--rounded-share",
    "rounded_fraction",
    type=FiniteFloatRange(0, 1),
    default=TrainingConfig.rounded_fraction,
    help="The final fraction of the run, which trains through rounding.",
)
@click.option(
    "--init",
    metavar="TUNE|FILE",
    help=f"Start from a shipped model ({', '.join(TUNES)}), a model file or a snapshot.",
)
@click.option(
    "--architecture",
    type=click.Path(path_type=Path),
    help="The network's sizes, as JSON. With --init it may be wider or have other blocks.",
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="model.rdm",
    help="The model file to write.",
)
@click.option(
    "--validation", type=DIRECTORY_OR_FILE, help="Validation images. [default: every tenth image]"
)
@click.option(
    "--steps",
    "max_iterations",
    type=click.IntRange(min=0),
    help="Stop after this many iterations. 0 only converts --init to a model file.",
)
@click.option(
    "--minutes",
    "max_minutes",
    type=POSITIVE_NUMBER,
    help=f"Stop after this time. [default: {DEFAULT_MINUTES:g}, "
    f"or {DEMONSTRATION_MINUTES:g} without DATA]",
)
@click.option(
    "--learning-rate",
    type=POSITIVE_NUMBER,
    help=f"The peak learning rate. [default: {TrainingConfig.learning_rate:g}; "
    f"{FINE_TUNING_LEARNING_RATE:g} with --init; {DEMONSTRATION_LEARNING_RATE:g} without DATA]",
)
@click.option(
    "--optimiser", "optimizer", type=click.Choice(OPTIMIZERS), default=TrainingConfig.optimizer
)
@click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    help="Of the branch layers. [default: bfloat16 with --xla or on a CPU that supports it]",
)
@click.option(
    "--batch",
    "batch_size",
    type=click.IntRange(min=1),
    default=TrainingConfig.batch_size,
    help="Crops per batch.",
)
@click.option(
    "--accumulate",
    "batches_per_iteration",
    type=click.IntRange(min=1),
    default=TrainingConfig.batches_per_iteration,
    help="Batches whose gradients are averaged in each iteration.",
)
@click.option(
    "--crop",
    "crop_size",
    type=click.Choice(range(64, 513, 64)),
    default=TrainingConfig.crop_size,
    help="The side of a crop, in pixels.",
)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=TrainingConfig.seed)
@click.option(
    "--xla",
    type=click.Choice(["export", "run"]),
    help="Export the weight update as XLA programs, or run those in JAX.",
)
@click.option("--resume", is_flag=True, help="Continue the same command from its checkpoint.")
@click.option("--force", is_flag=True, help="Replace an existing model, checkpoint or snapshot.")
def train(resume: bool, force: bool, xla: str | None, **options: Any) -> None:
    """Train a model on directories of images, or fine-tune a shipped one."""
    # An exception from a Python handler can be discarded. The loop installs a handler of its own.
    with handle_sigterm(signal.SIG_DFL):
        _require_modules(*REQUIREMENTS[xla])
        config = _build_config(**options)
        if not force:
            _check_outputs(config, resume, xla)
        if xla == "run":
            _run_in_jax(config)
            return

        from rdcodec.models.ops.tensorflow_config import configure_tensorflow

        configure_tensorflow()
        (_export_to_xla if xla else _run_in_tensorflow)(config, resume)


def _run_in_tensorflow(config: TrainingConfig, resume: bool) -> None:
    from rdcodec.models.training.trainer import train_model

    if state := train_model(config, resume, print_message):
        _print_summary(config, state)
        print_message(f"Wrote {config.output}. Use the model with:")
        click.echo(f"rdcodec compress --model {shlex.quote(str(config.output))} image.png")


def _export_to_xla(config: TrainingConfig, resume: bool) -> None:
    from rdcodec.models.training.xla_export import export_programs

    export_programs(config, resume)
    print_message(
        f"Wrote {config.programs_path}. Next, repeat with --xla run, which continues from "
        f"{config.checkpoint_path} or, without it, starts from --init {config.snapshot_path}."
    )


def _run_in_jax(config: TrainingConfig) -> None:
    from rdcodec.models.training.jax_trainer import run_programs

    _print_summary(config, run_programs(config, print_message))
    print_message(
        f"Wrote {config.checkpoint_path} and {config.snapshot_path}. For the model file, repeat "
        f"without --xla, and with --resume or with --init {config.snapshot_path} --steps 0."
    )


def _print_summary(config: TrainingConfig, state: "TrainingState") -> None:
    from rdcodec.models.training.reporting import format_summary

    if state.iteration:
        for line in format_summary(state):
            print_message(line)
        print_message(f"The losses are in {config.loss_table_path} and {config.loss_plot_path}.")


def _require_modules(modules: tuple[str, ...], extras: str) -> None:
    if not all(map(find_spec, modules)):
        python = " and Python 3.11" if "train" in extras else ""
        raise CodecError(
            f"this needs the {extras.replace(',', ' and ')} extra{python}: "
            f"in rdcodec's source directory, run `pip install '.[{extras}]'`"
        )


def _check_outputs(config: TrainingConfig, resume: bool, xla: str | None) -> None:
    """Raise if the run would replace a model, checkpoint or snapshot that it does not continue."""
    if config.checkpoint_path.exists() and (resume or xla == "run"):
        return
    if xla == "run":
        starts_from_snapshot = (
            config.init and config.init.resolve() == config.snapshot_path.resolve()
        )
        paths = [] if starts_from_snapshot else [config.snapshot_path]
    elif config.max_iterations == 0 and not xla:
        paths = [config.output]
    else:
        paths = [config.output, config.checkpoint_path, config.snapshot_path]
    for path in filter(Path.exists, paths):
        raise FileAccessError(f"{path}: already exists; use --resume, --force or another --output")


def _resolve_init(init: str) -> Path:
    """Return the path of the shipped model if `init` is a tune and names no file."""
    if init in TUNES and not Path(init).is_file():
        from rdcodec.inference.model_registry import get_model_path

        return get_model_path(init)
    return Path(init)


def _build_config(
    data: tuple[Path, ...], validation: Path | None, **options: Any
) -> TrainingConfig:
    options = {name: value for name, value in options.items() if value is not None}
    if not options.keys() & {"max_iterations", "max_minutes"}:
        options["max_minutes"] = DEFAULT_MINUTES if data else DEMONSTRATION_MINUTES
    if "architecture" in options:
        options["architecture"] = Architecture.read(options["architecture"])
    if data:
        images = [image for path in data for image in find_images(path)]
        if "init" in options:
            options.setdefault("learning_rate", FINE_TUNING_LEARNING_RATE)
    else:
        from rdcodec.models.training.dataset import get_sample_photographs

        images = get_sample_photographs()
        options.setdefault("init", DEMONSTRATION_TUNE)
        options.setdefault("learning_rate", DEMONSTRATION_LEARNING_RATE)
        print_message(
            f"No DATA given: fine-tuning {options['init']} on the {len(images)} photographs that "
            "come with scikit-image, as a demonstration. Name directories of images to train a "
            "useful model."
        )
    if "init" in options:
        options["init"] = _resolve_init(options["init"])
    validation_images = tuple(find_images(validation)) if validation else ()
    return TrainingConfig(images=tuple(images), validation_images=validation_images, **options)
