"""The exceptions and warnings that the codec raises deliberately."""

from collections.abc import Iterator
from contextlib import contextmanager


class CodecError(Exception):
    """Base class. The message is one line: the cause and, where there is one, the remedy."""


class CorruptDataError(CodecError):
    """An input file violates its format or fails a checksum."""


class TruncatedDataError(CorruptDataError):
    """An input file ends before its data does."""


class LimitExceededError(CodecError):
    """An input exceeds a documented limit, or the available memory."""


class UnsupportedInputError(CodecError):
    """The input is valid, but the codec or the output format cannot represent it."""


class ModelNotFoundError(CodecError):
    """The model that a bitstream or an argument names is not available."""


class InvalidModelError(CodecError):
    """A model file is corrupt, unsafe or fails its self-test."""


class InvalidArgumentError(CodecError):
    """An argument has the wrong type, is out of range or conflicts with another."""


class FileAccessError(CodecError):
    """A file cannot be read or written, or must not be overwritten."""


class CodecWarning(UserWarning):
    """The operation succeeded, but its result lacks something that the input had."""


def build_corruption_error(cause: str) -> CorruptDataError:
    """Return the error for a bitstream that is invalid because of `cause`."""
    return CorruptDataError(f"the file is corrupt ({cause}); use another copy")


def build_animation_error() -> UnsupportedInputError:
    """Return the error for an image file that has several frames."""
    return UnsupportedInputError("the file is an animation; save each frame as a separate image")


def build_multipage_error() -> UnsupportedInputError:
    """Return the error for an image file that has several full-size pages."""
    return UnsupportedInputError("the file has several pages; save each as a separate image")


@contextmanager
def wrap_system_errors(action: str) -> Iterator[None]:
    """As `wrap_errors`, but only for failed I/O and allocations, so it may enclose any code."""
    try:
        yield
    except (OSError, MemoryError):
        with wrap_errors(action, FileAccessError):
            raise


@contextmanager
def wrap_errors(action: str, error_type: type[CodecError] = CodecError) -> Iterator[None]:
    """Convert an exception from a library call to `error_type`, with `action` as the prefix.

    Wrap only the call into the library, so that a bug in rdcodec keeps its own type. System call
    failures become `FileAccessError`, and allocation failures `LimitExceededError`.
    """
    try:
        yield
    except (CodecError, NameError):  # No input can cause a NameError.
        raise
    except MemoryError as error:
        raise LimitExceededError(f"{action}: not enough memory") from error
    except Exception as error:
        system_message = getattr(error, "strerror", None)
        cause = " ".join((system_message or str(error) or type(error).__name__).split())
        raise (FileAccessError if system_message else error_type)(f"{action}: {cause}") from error
