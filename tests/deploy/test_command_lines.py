"""Every daskmeans command line in deploy/ parses."""

import os
import re
import runpy
import shlex
import subprocess

import yaml

from daskmeans.cli import main

# Stands in for daskmeans: prints its arguments, makes the model, and finds a little drift.
RECORDER = '#!/bin/sh\necho "$@"\ntouch model.npz\ncase "$*" in *"drift 1.2"*) exit 3; esac\n'


def nightly_commands(deploy, slurm, folder):
    compose = yaml.safe_load((deploy / "docker/compose.yaml").read_text())
    yield shlex.split(compose["services"]["job"]["command"])
    cronjob = yaml.safe_load((deploy / "kubernetes/cronjob.yaml").read_text())
    yield cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["args"]
    for name in ("crontab", "airflow_dag.py"):
        (line,) = re.findall(r'daskmeans-nightly \S+ --[^"\n]*', (deploy / name).read_text())
        yield shlex.split(line)
    for name in ("cert.pem", "key.pem"):
        (folder / name).touch()
    yield slurm["job_command"]("tls://127.0.0.1:8786", str(folder), ["customers.csv"])


def test_every_command_line_parses(deploy, slurm, tmp_path):
    (tmp_path / "daskmeans").write_text(RECORDER)
    (tmp_path / "daskmeans").chmod(0o755)
    env = {"PATH": os.pathsep.join([str(tmp_path), str(deploy), os.defpath])}
    warm_up = runpy.run_path(str(deploy / "docker/warm_up.py"))["COMMANDS"]
    lines = [command.split()[1:] for command in warm_up]
    for command in nightly_commands(deploy, slurm, tmp_path):
        (tmp_path / "model.npz").unlink(missing_ok=True)
        nights = [subprocess.check_output(command, cwd=tmp_path, env=env) for _ in range(2)]
        calls = [line.split() for line in b"".join(nights).decode().splitlines()]
        assert [call[0] for call in calls] == ["fit", "predict", "predict", "fit"]
        lines += calls
    for name, *arguments in lines:
        # The folder of a deployment is not on this machine.
        arguments = [re.sub(r"(^|=)/data$", rf"\1{tmp_path}", word) for word in arguments]
        main.commands[name].make_context(name, arguments)
