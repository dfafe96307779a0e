"""The gallery, in a server that the test starts on the loopback interface."""

import http.client
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin
from playwright.sync_api import expect, sync_playwright

import rdcodec
from rdcodec.cli.gallery.collection import Collection
from rdcodec.cli.gallery.server import create_application
from rdcodec.options import DecoderOptions

from samples import encode_with_pillow

MARKUP = "<img src=x onerror=alert(1)>"
MARKUP_NAME = f"c {MARKUP if os.name == 'posix' else '&lt;'}.rdc"
FILLER_COUNT = 60
TIMEOUT_MS = 60_000


@pytest.fixture(scope="module")
def jpeg(photo):
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = MARKUP
    return encode_with_pillow(photo, "JPEG", exif=exif)


@pytest.fixture(scope="module")
def directory(tmp_path_factory, bitstream, jpeg):
    directory = tmp_path_factory.mktemp("gallery")
    (directory / "a.rdc").write_bytes(bitstream)
    (directory / "b.rdc").write_bytes(bitstream[:-9])
    (directory / MARKUP_NAME).write_bytes(rdcodec.compress(jpeg, lossless=True))
    for index in range(FILLER_COUNT):
        (directory / f"d{index:02}.rdc").write_bytes(bitstream)
    return directory


@pytest.fixture(scope="module")
def url(directory):
    command = [sys.executable, "-m", "rdcodec", "view", directory, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.terminate()


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        expect.set_options(timeout=TIMEOUT_MS)
        yield playwright.chromium.launch(executable_path=executable, args=arguments)


@pytest.fixture
def page(browser, url):
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        expect(page.locator(".cell")).to_have_count(FILLER_COUNT + 3)
        yield page
        assert not errors


def send_request(url, path, host=None):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=TIMEOUT_MS / 1000)
    connection.request("GET", path, headers={"Host": host} if host else {})
    with connection.getresponse() as response:
        return response.status, response.read()


def test_requests_need_the_token_and_a_loopback_host(url):
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1"
    for route in ("", "files", "files/0/thumbnail", "static/gallery.js"):
        assert send_request(url, parts.path + route)[0] == 200
        assert send_request(url, f"/wrong-token/{route}")[0] == 403
        assert send_request(url, parts.path + route, host="other.invalid")[0] == 400
    assert send_request(url, "/")[0] == 404
    assert send_request(url, f"{parts.path}files/{FILLER_COUNT + 3}/image")[0] == 404
    assert send_request(url, f"{parts.path}static/../server.py")[0] == 404


def test_the_display_image_has_the_decoded_pixels(url, bitstream):
    _, contents = send_request(url, f"{urlsplit(url).path}files/0/image")
    assert np.array_equal(Image.open(io.BytesIO(contents)), rdcodec.decompress(bitstream))


def test_a_port_in_use_is_one_error(run_failing_cli, url, directory):
    port = urlsplit(url).port
    assert f"port {port}" in run_failing_cli("view", directory, "--port", port, "--no-browser")


def test_the_launch_address_works_once(directory):
    collection = Collection(directory, DecoderOptions())
    client = create_application(collection, "token", "launch-token").test_client()
    assert client.get("/launch/wrong").status_code == 403
    assert client.get("/launch/launch-token").location == "/token/"
    assert client.get("/launch/launch-token").status_code == 403


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_links_cannot_leave_the_directory(working_directory, bitstream):
    for name in ("inside", "outside"):
        Path(name).mkdir()
        Path(name, "a.rdc").write_bytes(bitstream)
    Path("inside/file.rdc").symlink_to("../outside/a.rdc")
    Path("inside/directory").symlink_to("../outside")
    collection = Collection(Path("inside"), DecoderOptions())
    assert collection.names == ["a.rdc"]
    Path("inside/file.rdc").replace("inside/a.rdc")
    with pytest.raises(rdcodec.FileAccessError):
        collection.get_item(0)


def test_images_are_shown_unless_they_have_a_bitstream(write_image, bitstream, jpeg):
    for name in ("a.png", "b.png", "c.png", "c.NEF"):
        write_image(f"archive/{name}")
    for name, data in {"a.rdc": bitstream, "b.png.rdc": bitstream, "d.jpg": jpeg}.items():
        Path("archive", name).write_bytes(data)
    Path("archive/._c.png").write_bytes(b"extended attributes")
    collection = Collection(Path("archive"), DecoderOptions())
    assert collection.names == ["a.rdc", "b.png.rdc", "c.png", "d.jpg"]
    item = collection.get_item(3)
    assert Image.open(io.BytesIO(item.render_thumbnail())).size == (250, 188)
    assert item.describe()["rows"][:2] == [("size", "256x192"), ("ImageDescription", MARKUP)]
    assert item.export_image(".jpg") == jpeg


def test_an_hdr_image_keeps_its_color_description(working_directory, photo):
    pq_chunk, info = bytes([9, 16, 0, 1]), PngImagePlugin.PngInfo()
    info.add(b"cICP", pq_chunk)
    source = encode_with_pillow(photo[:16, :16], "PNG", pnginfo=info)
    Path("a.rdc").write_bytes(rdcodec.compress(source, lossless=True))
    item = Collection(Path("a.rdc"), DecoderOptions()).get_item(0)
    assert b"cICP" + pq_chunk in item.render_thumbnail()
    assert b"cICP" + pq_chunk in item.render_image()


def test_thumbnails_load_when_they_become_visible(page):
    first, last = page.locator(".cell img").first, page.locator(".cell img").last
    expect(first).to_have_js_property("naturalWidth", 250)
    expect(page.locator(".cell.failed")).to_have_text(["b.rdc"])
    assert last.get_attribute("src") is None
    page.keyboard.press("End")
    expect(last).to_have_js_property("naturalWidth", 250)


def test_keyboard_navigation_and_zoom(page):
    image = page.locator("#image")
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#file-name")).to_have_text("a.rdc")
    expect(image).to_have_js_property("naturalWidth", 256)
    for key in "1++":
        page.keyboard.press(key)
    expect(page.locator("#zoom-toggle")).to_have_text("200%")
    assert image.bounding_box()["width"] == 512
    page.keyboard.press("ArrowRight")
    expect(page.locator("#error")).to_contain_text("truncated")
    page.keyboard.press("Escape")
    expect(page.locator(".cell").nth(1)).to_be_focused()


def test_names_and_metadata_stay_text_and_downloads_work(page, jpeg):
    page.get_by_title(MARKUP_NAME).click()
    expect(page.locator("#file-name")).to_have_text(MARKUP_NAME)
    expect(page.locator("#metadata")).to_contain_text(MARKUP)
    assert page.locator("img[src=x]").count() == 0
    paths = {}
    for label in ("PNG", "JPEG"):
        with page.expect_download() as download:
            page.get_by_text(f"Download {label}").click()
        paths[label] = download.value.path()
    assert paths["JPEG"].read_bytes() == jpeg
    assert np.array_equal(Image.open(paths["PNG"]), Image.open(io.BytesIO(jpeg)))
