"""The commands of docs/archive.md, on a directory of the files that a phone writes."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from rdcodec.cli.gallery.server import GalleryServer

MANUAL_PAGE = Path(__file__).parents[2] / "docs" / "archive.md"
VIDEO = b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + (1008).to_bytes(4) + b"mdat" + bytes(1000)
MOTION_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" '
    b'GCamera:MicroVideo="1" GCamera:MicroVideoOffset="%d"/></rdf:RDF></x:xmpmeta>' % len(VIDEO)
)


@pytest.fixture
def photos(write_image, photo):
    write_image("photos/2024/IMG_1.JPG", "JPEG", quality=90)
    pillow_heif.from_pillow(Image.fromarray(photo)).save("photos/2024/IMG_1.HEIC", quality=50)
    write_image("photos/2024/IMG_1.DNG", "TIFF", tiffinfo={262: 32803, 50706: b"\1\4\0\0"})
    Path("photos/2024/IMG_1.xmp").write_text("<sidecar/>")
    Path("photos/2024/IMG_2.MOV").write_bytes(VIDEO)
    motion_photo = write_image("photos/motion.jpg", "JPEG", quality=90, xmp=MOTION_XMP)
    motion_photo.write_bytes(motion_photo.read_bytes() + VIDEO)
    write_image("photos/screenshot.png")


def test_the_manuals_workflow(run_cli, photos, list_files, monkeypatch):
    lines = re.findall(r"```sh\nrdcodec (.*)\n```", MANUAL_PAGE.read_text(encoding="utf-8"))
    compress, verify, view, restore = ([*shlex.split(line), "--threads", 1] for line in lines)

    run_cli(*compress)
    bitstream_names = ["motion.rdc", "screenshot.rdc", "2024/IMG_1.JPG.rdc"]
    copy_names = [f"2024/{name}" for name in ("IMG_1.HEIC", "IMG_1.DNG", "IMG_1.xmp", "IMG_2.MOV")]
    assert list_files("archive") == {*bitstream_names, *copy_names}
    assert run_cli(*compress).stderr.startswith("0 written, 7 skipped as already done")

    assert run_cli(*verify).stderr == "7 verified; lowest PSNR inf dB (all identical)\n"

    responses = {}

    def request_gallery(server):
        client = server.application.test_client()
        for route in ("files", "files/0/thumbnail"):
            responses[route] = client.get(server.url + route)

    monkeypatch.setattr(GalleryServer, "serve_forever", request_gallery)
    run_cli(*view, "--no-browser")
    assert responses["files"].json["names"] == [
        *bitstream_names[:2],
        copy_names[0],
        bitstream_names[2],
    ]
    assert responses["files/0/thumbnail"].data.startswith(b"\x89PNG")

    run_cli(*restore)
    assert list_files("restored") == list_files("photos")
    for name in list_files("photos"):
        source, restored = Path("photos", name), Path("restored", name)
        assert restored.stat().st_mtime_ns == source.stat().st_mtime_ns
        if source.suffix == ".png":
            assert np.array_equal(Image.open(restored), Image.open(source))
        else:
            assert restored.read_bytes() == source.read_bytes()


def test_a_lossy_archive_restores_heic_and_attachments(run_cli, run_failing_cli, photos):
    sources = ["photos/2024/IMG_1.HEIC", "photos/motion.jpg"]
    run_cli("compress", *sources, "--output-dir", "archive/sub", "-q", 10, "--threads", 1)
    options = ["--format", "original", "--attachments", "extra", "--json", "--threads", 1]
    result = run_cli("decompress", "archive", "--output-dir", "restored", *options)
    assert pillow_heif.open_heif("restored/sub/IMG_1.HEIC").size == (256, 192)
    attachment = Path("extra/sub/motion.video.mp4")
    assert json.loads(result.stdout.splitlines()[1])["attachments"] == [str(attachment)]
    assert attachment.read_bytes() == VIDEO

    attachment.write_bytes(b"another video")
    arguments = ["decompress", "archive/sub/motion.rdc", "new.jpg", "--attachments", "extra/sub"]
    assert "--force" in run_failing_cli(*arguments)
    run_cli(*arguments, "--force")
    assert attachment.read_bytes() == VIDEO
