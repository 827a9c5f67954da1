"""Runs a test's program in a process of its own, where a hang can be ended."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from textwrap import dedent

#: Seconds after which something counts as hanging. A test that passes never waits this long.
PATIENCE = 60

PREAMBLE = """
import multiprocessing, os, signal, sys, threading, time, warnings
import numpy as np
import mindrecord
import mindrecord.dataset as ds

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
warnings.simplefilter("ignore", DeprecationWarning)
ds.config.set_num_parallel_workers(2)

def ordered(rows):
    return ds.NumpySlicesDataset({"id": np.arange(rows)}, shuffle=False)

def ids(rows):
    return [row[0].tolist() for row in rows]
"""


@contextmanager
def started(code):
    command = [sys.executable, "-c", PREAMBLE + dedent(code)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as program:
        try:
            yield program
        finally:
            with suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)


def output_of(code, status=0):
    """Ends only when no worker holds the program's pipes any more."""
    with started(code) as program:
        out, errors = program.communicate(timeout=PATIENCE)
    assert program.returncode == status, errors
    assert status or not errors
    return out.strip()
