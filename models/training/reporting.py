"""The loss history as a progress line, a summary, a CSV table and a plot."""

import numpy as np

from rdcodec.models.training.state import TrainingState

RECENT_ITERATIONS = 200  # The progress line averages the loss over this many.
MAX_PLOT_POINTS = 100


def format_status(state: TrainingState) -> str:
    """Return the text that follows the progress bar."""
    loss = np.ma.masked_invalid(state.losses[-RECENT_ITERATIONS:] or [np.nan]).mean()
    status = (
        f"iteration {state.iteration}, loss {float(np.ma.filled(loss, np.nan)):.4f}, "
        f"validation {state.validation_losses[-1][1]:.4f}"
    )
    return f"{status}, {state.skipped_count} skipped" if state.skipped_count else status


def format_summary(state: TrainingState) -> list[str]:
    """Return the lines that report a finished run."""
    (_, before), (_, after) = state.validation_losses[0], state.validation_losses[-1]
    skipped = f" ({state.skipped_count} skipped)" if state.skipped_count else ""
    lines = [
        f"Trained for {state.iteration} iterations{skipped} in {state.elapsed_seconds / 60:.1f} "
        f"minutes. Validation loss: {before:.4f} before, {after:.4f} after "
        f"({after / before - 1:+.2%})."
    ]
    if not after <= before:
        lines.append(
            "Warning: this run made the model worse on the validation images. "
            "Train for longer, on more images or with a lower learning rate."
        )
    return lines


def format_loss_table(state: TrainingState) -> bytes:
    """Return CSV with one row per iteration. Row 0 has only the initial validation loss."""
    validation_losses = dict(state.validation_losses)
    rows = (
        f"{iteration},{loss},{validation_losses.get(iteration, '')}\n"
        for iteration, loss in enumerate(["", *state.losses])
    )
    return "".join(["iteration,training_loss,validation_loss\n", *rows]).encode()


def render_loss_plot(state: TrainingState) -> bytes:
    """Return a PNG of the training and validation losses against the iteration."""
    from rdcodec.common.plotting import create_figure, render_png

    figure, ((axes,),) = create_figure(1, 1, (7, 4))
    losses = np.ma.masked_invalid(state.losses)
    bins = np.array_split(np.arange(len(losses)), min(len(losses), MAX_PLOT_POINTS))
    axes.plot(
        [indices[-1] + 1 for indices in bins],
        np.ma.hstack([losses[indices].mean() for indices in bins]),
        label="training",
    )
    axes.plot(*zip(*state.validation_losses, strict=True), "o-", label="validation (rounded)")
    axes.set(xlabel="iteration", ylabel="bpp + λ · distortion", yscale="log")
    axes.legend()
    return render_png(figure)
