"""Sees every address that a program and its children try to reach, native libraries included."""

import re
import subprocess

import pytest

from tests.support.tools import tool


def traced(trace_file):
    """What to put before the command."""
    command = [tool("strace"), "--seccomp-bpf", "-fqq", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-s", "0"]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("tracing is not allowed here")
    return [*command, "-o", str(trace_file)]


def addresses(trace_file):
    """As (host, port). A name lookup shows as port 53."""
    found = re.findall(r'sin6?_port=htons\((\d+)\),[^"]*"([^"]+)"', trace_file.read_text())
    return {(host, int(port)) for port, host in found}
