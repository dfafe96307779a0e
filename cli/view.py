"""`rdcodec view`."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from rdcodec.cli.console import print_message, print_output
from rdcodec.cli.parameters import DIRECTORY_OR_FILE, format_examples, runtime_options
from rdcodec.options import DecoderOptions


@click.command(
    epilog=format_examples(
        "rdcodec view archive", "rdcodec view photo.rdc --port 8000 --no-browser"
    )
)
@click.argument("path", type=DIRECTORY_OR_FILE)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="0 selects a free port.")
@click.option("--no-browser", is_flag=True, help="Only print the gallery's address.")
@runtime_options
def view(path: Path, port: int, no_browser: bool, **options: Any) -> None:
    """Show a bitstream or a directory of them in the browser."""
    import webbrowser

    from rdcodec.cli.gallery.collection import Collection
    from rdcodec.cli.gallery.server import GalleryServer

    server = GalleryServer(Collection(path, DecoderOptions(**options)), port)
    print_output(server.url)
    print_message("Serving the gallery on this machine only. Ctrl-C stops it.")
    if not no_browser:  # A terminal browser blocks until it exits.
        threading.Thread(target=webbrowser.open, args=[server.launch_url], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.serve_forever()
