import os
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

import rdcodec
from rdcodec.cli.jobs.compression import CompressionJob
from rdcodec.cli.jobs.execution import count_processes
from rdcodec.cli.warning_capture import capture_warnings


@pytest.fixture
def source_tree(write_image):
    for index, name in enumerate(["a.png", "b.v2.JPG", "sub/c", "sub/sub/a.png"]):
        write_image(f"in/{name}", offset=8 * index)
    Path("in/notes.txt").write_text("not an image")


@pytest.fixture
def compress_tree(run_json_cli):
    """Compress in/ to out/, and return each file's status."""

    def compress(*options, status=0):
        results = run_json_cli("compress", "in", "--output-dir", "out", *options, status=status)
        return {name.removeprefix("in/"): fields["status"] for name, fields in results.items()}

    return compress


def write_animation(path):
    frames = [Image.new("L", (8, 8), value) for value in (0, 255)]
    frames[0].save(path, "GIF", save_all=True, append_images=frames[1:])


def test_a_batch_mirrors_the_tree_and_continues_after_a_failure(run_cli, source_tree, list_files):
    Path("in/corrupt.png").write_bytes(b"nothing")
    report = run_cli("compress", "in", "--output-dir", "out", "--threads", 2, status=1).stderr
    assert "corrupt.png: not an image" in report
    assert "notes.txt: skipped" in report
    stems = {"a", "b.v2", "sub/c", "sub/sub/a"}
    assert list_files("out") == {f"{stem}.rdc" for stem in stems}
    total = sum(path.stat().st_size for path in Path("out").rglob("*.rdc"))
    assert f"4 written, 1 failed, 1 ignored; total {total} bytes; source" in report
    assert Path("out/a.rdc").read_bytes() == rdcodec.compress("in/a.png")
    run_cli("decompress", "out", "--output-dir", "back", "--threads", 1)
    assert list_files("back") == {f"{stem}.png" for stem in stems}


def test_a_rerun_skips_by_digest_and_options(source_tree, compress_tree, write_image):
    def list_written(*options, status=0):
        statuses = compress_tree(*options, status=status)
        return [name for name in statuses if statuses[name] == "written"]

    assert len(list_written()) == 4
    for path in Path("out").rglob("*.rdc"):
        os.utime(path, (0, 0))
    assert list_written() == []
    Path("out/a.rdc").write_bytes(Path("out/a.rdc").read_bytes()[:-5])
    assert list_written() == ["a.png"]
    for options in (["--strip"], ["-q", 20], ["--lossless"], ["--lossless", "--force"]):
        assert len(list_written(*options)) == 4
    write_image("in/a.png", offset=1)
    assert compress_tree("--lossless", status=1)["a.png"] == "failed"


def test_a_decompression_rerun_accepts_only_equal_outputs(run_json_cli, write_image, compress_tree):
    def decompress(*options, status=0):
        results = run_json_cli("decompress", "out", "--output-dir", "back", *options, status=status)
        return results["out/a.rdc"]["status"]

    write_image("in/a.png")
    compress_tree()
    assert [decompress(), decompress()] == ["written", "up_to_date"]
    assert decompress("--downscale", 2, status=1) == "failed"
    assert Image.open("back/a.png").size == (96, 64)


def test_colliding_outputs_keep_their_suffix(run_cli, compress_tree, write_image, list_files):
    write_image("in/IMG_1.PNG")
    write_image("in/img_1.jpg", "JPEG")
    compress_tree()
    assert list_files("out") == {"IMG_1.PNG.rdc", "img_1.jpg.rdc"}
    run_cli("decompress", "out", "--output-dir", "back", "--format", "original", "--threads", 1)
    assert list_files("back") == list_files("in")
    Path("in/IMG_1.PNG").unlink()
    assert compress_tree() == {"img_1.jpg": "up_to_date"}


@pytest.mark.parametrize("keeps_first_source", [True, False])
def test_a_later_source_does_not_take_an_existing_name(
    compress_tree, write_image, list_files, keeps_first_source
):
    first_source = write_image("in/a.png")
    compress_tree()
    expected = Path("out/a.rdc").read_bytes()
    write_image("in/a.jpg", "JPEG")
    if not keeps_first_source:
        first_source.unlink()
    compress_tree("--force")
    assert list_files("out") == {"a.rdc", "a.jpg.rdc"}
    assert Path("out/a.rdc").read_bytes() == expected


def test_a_raw_file_does_not_rename_its_jpeg(compress_tree, write_image, list_files):
    write_image("in/IMG_1.jpg", "JPEG")
    write_image("in/IMG_1.NEF", "TIFF", tiffinfo={262: 32803, 50706: b"\1\4\0\0"})
    compress_tree(status=1)
    assert list_files("out") == {"IMG_1.rdc"}


def test_equal_names_from_two_directories_fail_one_file(run_json_cli, write_image):
    write_image("2023/a.png")
    write_image("2024/a.png", offset=8)
    arguments = ["2023", "2024", "2023/a.png", "--output-dir", "out", "--force"]
    results = run_json_cli("compress", *arguments, status=1)
    assert "collides" in results["2024/a.png"]["reason"]
    assert Path("out/a.rdc").read_bytes() == rdcodec.compress("2023/a.png")


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links and named pipes")
def test_links_are_followed_once(compress_tree, write_image):
    write_image("in/real/a.png")
    write_image("outside/b.png")
    links = {"alias": "real", "real/cycle": "..", "x": "../outside", "y": "../outside", "z": "none"}
    for name, target in links.items():
        Path("in", name).symlink_to(target)
    os.mkfifo("in/pipe.png")
    expected = {"real/a.png": "written", "x/b.png": "written", "z": "failed", "pipe.png": "ignored"}
    assert compress_tree(status=1) == expected


@pytest.mark.parametrize("directory", ["in", "in/archive"])
def test_the_output_directory_may_be_in_the_input(run_json_cli, source_tree, list_files, directory):
    arguments = ["compress", "in", "--output-dir", directory, "--copy-others"]
    run_json_cli(*arguments)
    expected = list_files("in")
    assert {fields["status"] for fields in run_json_cli(*arguments).values()} == {"up_to_date"}
    assert list_files("in") == expected


def test_copy_others_copies_everything_that_is_not_converted(compress_tree, write_image):
    write_image("in/small.webp", "WEBP", quality=10)
    write_animation("in/animation.gif")
    Path("in/truncated.png").write_bytes(write_image("in/a.png").read_bytes()[:200])
    Path("in/._a.png").write_bytes(b"extended attributes")
    options = ["--lossless", "--skip-if-larger", "--copy-others"]
    copies = {"small.webp": "copied", "animation.gif": "copied", "._a.png": "copied"}
    copies["truncated.png"] = "failed"
    assert compress_tree(*options, status=1) == copies | {"a.png": "written"}
    for name in copies:
        source, copy = Path("in", name), Path("out", name)
        assert copy.read_bytes() == source.read_bytes()
        assert copy.stat().st_mtime_ns == source.stat().st_mtime_ns
    Path("in/truncated.png").unlink()
    assert set(compress_tree(*options).values()) == {"up_to_date"}
    Path("in/._a.png").write_bytes(b"edited attributes!!")
    assert compress_tree(*options, status=1)["._a.png"] == "failed"


def test_a_copy_and_a_decoded_image_do_not_collide(run_cli, write_image, bitstream, list_files):
    write_image("in/a.png")
    Path("in/a.rdc").write_bytes(bitstream)
    run_cli("decompress", "in", "--output-dir", "out", "--copy-others", "--force", "--threads", 1)
    assert list_files("out") == {"a.png", "a.rdc.png"}
    assert Path("out/a.png").read_bytes() == Path("in/a.png").read_bytes()


def test_a_bug_in_one_job_does_not_stop_a_batch(source_tree, compress_tree, monkeypatch):
    monkeypatch.setattr(CompressionJob, "_read_roi", lambda job: {"a": None}[job.source.stem])
    statuses = compress_tree(status=1)
    assert (statuses["sub/c"], statuses["sub/sub/a.png"]) == ("failed", "written")


def test_windows_gets_at_most_61_processes(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        windows_count = count_processes(128, 1000)
        patch.setattr(sys, "platform", "linux")
        assert (windows_count, count_processes(128, 1000), count_processes(128, 3)) == (61, 128, 3)


def test_concurrent_jobs_get_their_own_warnings():
    """A Dask worker runs jobs on several threads."""
    barrier, filters = threading.Barrier(3, timeout=60), list(warnings.filters)

    def warn_during_other_jobs(name):
        with capture_warnings() as messages:
            barrier.wait()
            warnings.warn(name, rdcodec.CodecWarning, stacklevel=1)
            warnings.warn("from a library", stacklevel=1)
            barrier.wait()
        return messages

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(warn_during_other_jobs, "abc")) == [["a"], ["b"], ["c"]]
    assert warnings.filters == filters


def test_a_dask_batch_survives_a_killed_worker(run_cli, working_directory, photo):
    from distributed import LocalCluster

    def count_outputs():
        return len(list(working_directory.glob("out/*.rdc")))

    def kill_worker(process_id):
        deadline = time.monotonic() + 120
        while count_outputs() < 3 and time.monotonic() < deadline:
            time.sleep(0.01)
        os.kill(process_id, 9)
        return count_outputs()

    Path("in").mkdir()
    for index in range(24):
        Image.fromarray(photo[index:]).save(f"in/{index}.png")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, ThreadPoolExecutor(1) as pool:
        count_at_kill = pool.submit(kill_worker, cluster.workers[0].pid)
        run_cli("compress", "in", "--output-dir", "out", "--scheduler", cluster.scheduler_address)
    assert count_at_kill.result() < 24
    heights = [rdcodec.info(f"out/{index}.rdc")["height"] for index in range(24)]
    assert heights == list(range(192, 168, -1))
