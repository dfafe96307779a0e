import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
PACKAGE_DIRECTORIES = {
    "codec": "rdcodec",
    "benchmarks": "rdcodec/benchmarks",
    "cli": "rdcodec/cli",
    "models": "rdcodec/models",
}


def test_wheel_contains_every_module_and_data_file(tmp_path):
    """setup.cfg lists packages and data files by hand, and an editable install hides omissions."""
    expected = set()
    for name, package in PACKAGE_DIRECTORIES.items():
        directory = tmp_path / name
        ignore = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(REPOSITORY / name, directory, ignore=ignore)
        files = filter(Path.is_file, directory.rglob("*"))
        expected |= {f"{package}/{path.relative_to(directory).as_posix()}" for path in files}
    for name in ("pyproject.toml", "setup.cfg", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, tmp_path)

    script = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)

    (wheel_path,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel_path) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
