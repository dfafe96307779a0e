import os
import subprocess
import sys

import pytest

from rdcodec import InvalidArgumentError
from rdcodec.inference.session import SessionConfig

from golden_files import get_golden_model_path

FORK_SCRIPT = """
import gc, os, signal, sys, threading
import numpy as np
import rdcodec
from rdcodec.inference.engine import load_engine

image = np.random.default_rng(0).integers(100, 140, (64, 64, 3), np.uint8)
options = {"model": sys.argv[1], "threads": 4}
expected = rdcodec.compress(image, **options)
finished = threading.Event()

def compress_repeatedly():
    while not finished.is_set():
        rdcodec.compress(image, **options)

def use_engine():
    assert rdcodec.compress(image, **options) == expected

def evict_engine():
    load_engine.cache_clear()
    gc.collect()

def run_in_child(action):
    if not (pid := os.fork()):
        signal.alarm(60)
        action()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0, action

for action in (lambda: None, use_engine, evict_engine):
    run_in_child(action)
thread = threading.Thread(target=compress_repeatedly, daemon=True)
thread.start()
run_in_child(use_engine)
finished.set()
thread.join()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform has no fork")
def test_a_forked_process_can_exit_and_use_or_evict_an_inherited_engine():
    command = [sys.executable, "-c", FORK_SCRIPT, get_golden_model_path(1)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


def test_telemetry_is_disabled_before_the_runtime_is_imported():
    script = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
def record_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(record_import)
import rdcodec.inference.engine
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1"]


def test_an_unknown_device_is_rejected():
    with pytest.raises(InvalidArgumentError, match="device must be one of cpu, cuda"):
        SessionConfig(device="abacus")
