"""The gallery's HTTP server: its routes and its access control."""

import io
import logging
import secrets
import warnings
from functools import lru_cache
from http import HTTPStatus
from pathlib import PurePath

import flask
import waitress.server
from flask.typing import ResponseReturnValue

from rdcodec.cli.gallery.collection import Collection
from rdcodec.errors import CodecError, wrap_system_errors

LOOPBACK_ADDRESS = "127.0.0.1"
TOKEN_BYTES = 24
REQUEST_THREADS = 4
CACHED_THUMBNAIL_COUNT = 200
MAX_REQUEST_BODY_BYTES = 1024
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_application(collection: Collection, token: str, launch_token: str) -> flask.Flask:
    """Return the application that serves `collection` below the secret path `/<token>/`.

    `/launch/<launch_token>` redirects there, once.
    """
    application = flask.Flask(__name__, static_folder=None)
    application.config["TRUSTED_HOSTS"] = [LOOPBACK_ADDRESS, "localhost"]
    unused_launch_tokens = [launch_token]
    gallery = flask.Blueprint("gallery", __name__, static_folder="static", url_prefix="/<token>")

    @lru_cache(CACHED_THUMBNAIL_COUNT)
    def render_thumbnail(index: int) -> bytes:
        return collection.get_item(index).render_thumbnail()

    @gallery.url_value_preprocessor
    def check_token(_: str | None, values: dict[str, str] | None) -> None:
        if not (values and _is_equal(values.pop("token"), token)):
            flask.abort(HTTPStatus.FORBIDDEN)
        if int(values.get("index", 0)) >= len(collection.names):
            flask.abort(HTTPStatus.NOT_FOUND)

    @application.get("/launch/<candidate>")
    def redirect_once(candidate: str) -> ResponseReturnValue:
        if not any(_is_equal(candidate, unused) for unused in unused_launch_tokens):
            flask.abort(HTTPStatus.FORBIDDEN)
        unused_launch_tokens.clear()
        return flask.redirect(f"/{token}/")

    @gallery.get("/")
    def get_page() -> ResponseReturnValue:
        return gallery.send_static_file("index.html")

    @gallery.get("/files")
    def list_files() -> ResponseReturnValue:
        return {"title": collection.title, "names": collection.names}

    @gallery.get("/files/<int:index>/metadata")
    def get_metadata(index: int) -> ResponseReturnValue:
        return collection.get_item(index).describe()

    @gallery.get("/files/<int:index>/thumbnail")
    def get_thumbnail(index: int) -> ResponseReturnValue:
        return flask.Response(render_thumbnail(index), mimetype="image/png")

    @gallery.get("/files/<int:index>/image")
    def get_image(index: int) -> ResponseReturnValue:
        return flask.send_file(
            io.BytesIO(collection.get_item(index).render_image()), mimetype="image/png"
        )

    @gallery.get("/files/<int:index>/download.<any(png, jpg):format_name>")
    def download_file(index: int, format_name: str) -> ResponseReturnValue:
        stem = "".join(filter(str.isprintable, PurePath(collection.names[index]).stem))
        contents = io.BytesIO(collection.get_item(index).export_image(f".{format_name}"))
        return flask.send_file(contents, as_attachment=True, download_name=f"{stem}.{format_name}")

    @application.errorhandler(CodecError)
    def report_error(error: CodecError) -> ResponseReturnValue:
        return flask.Response(str(error), HTTPStatus.UNPROCESSABLE_ENTITY, mimetype="text/plain")

    @application.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers.update(SECURITY_HEADERS)
        return response

    application.register_blueprint(gallery)
    return application


def _is_equal(candidate: str, token: str) -> bool:
    return secrets.compare_digest(candidate.encode(), token.encode())


class GalleryServer:
    """A server for `collection` that listens on `port` of the loopback interface."""

    def __init__(self, collection: Collection, port: int) -> None:
        token, launch_token = (secrets.token_urlsafe(TOKEN_BYTES) for _ in range(2))
        self.application = create_application(collection, token, launch_token)
        with wrap_system_errors(f"cannot listen on port {port}"):
            self._server = waitress.server.TcpWSGIServer(
                self.application,
                host=LOOPBACK_ADDRESS,
                port=port,
                threads=REQUEST_THREADS,
                max_request_body_size=MAX_REQUEST_BODY_BYTES,
            )
        origin = f"http://{LOOPBACK_ADDRESS}:{self._server.getsockname()[1]}"
        self.url = f"{origin}/{token}/"
        # Other users can read a browser's command line, so the address on it works only once.
        self.launch_url = f"{origin}/launch/{launch_token}"

    def serve_forever(self) -> None:
        """Handle requests until the process is interrupted."""
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            self._server.run()
