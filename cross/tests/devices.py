"""Devices for the tests: a real sshd on loopback, with throw-away keys and only POSIX's tools."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from support import PATIENCE_S, REPOSITORY, InFolder, given

DEPLOY = REPOSITORY / "cross/deploy.sh"
TOOLS = ("sh", "tar", "sha256sum", "dd", "find", "ln", "mkdir", "mv", "rm", "sleep", "uname")


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def reserve_port() -> socket.socket:
    """While this socket is open, its port refuses connections."""
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    return reserved


class Sshd:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.home, self.tools = self.folder / "home", self.folder / "tools"
        self.key, self.known_hosts = self.folder / "key", self.folder / "known_hosts"
        host_key, log = self.folder / "host_key", self.folder / "log"
        for key in (self.key, host_key):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        with reserve_port() as reserved:
            self.port = reserved.getsockname()[1]
        public_key = host_key.with_suffix(".pub").read_text()
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {public_key}")
        settings = [
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {host_key}",
            f"AuthorizedKeysFile {self.key}.pub",
            f"SetEnv HOME={self.home} PATH={self.tools}",
            "AuthenticationMethods publickey",
            "KexAlgorithms curve25519-sha256",
            "PermitUserRC no",
            "PidFile none",
            "StrictModes no",
        ]
        (self.folder / "sshd_config").write_text("\n".join(settings) + "\n")
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        sshd = shutil.which("sshd") or "/usr/sbin/sshd"
        log.touch()
        self.process = subprocess.Popen([sshd, "-D", "-f", self.folder / "sshd_config", "-E", log])
        wait_for(lambda: "listening" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def reset(self) -> None:
        for folder in (self.home, self.tools):
            folder.mkdir(exist_ok=True)
        for tool in self.tools.iterdir():
            tool.unlink()
        for tool in TOOLS:
            (self.tools / tool).symlink_to(shutil.which(tool))
        (self.home / ".bashrc").write_text(f"PATH={self.tools}\nprintf 'Welcome to the robot'\n")

    def fake_tool(self, name: str, script: str) -> None:
        (self.tools / name).unlink()
        (self.tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.tools / name).chmod(0o755)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()
        shutil.rmtree(self.folder)


class WithDevices(InFolder):
    """The hosts nano and orin are the one sshd, and unplugged is a closed port."""

    @classmethod
    def setUpClass(cls) -> None:
        cls.sshd = Sshd()
        cls.addClassCleanup(cls.sshd.stop)
        closed = reserve_port()
        cls.addClassCleanup(closed.close)
        cls.store = cls.sshd.home / ".cache/rldb/deploy"
        cls.config = cls.sshd.folder / "ssh_config"
        settings = [
            "Host unplugged",
            f"Port {closed.getsockname()[1]}",
            "Host *",
            "HostName 127.0.0.1",
            f"Port {cls.sshd.port}",
            f"User {getpass.getuser()}",
            f"IdentityFile {cls.sshd.key}",
            "IdentitiesOnly yes",
            "IdentityAgent none",
            f"UserKnownHostsFile {cls.sshd.known_hosts}",
            "GlobalKnownHostsFile /dev/null",
        ]
        cls.config.write_text("\n".join(settings) + "\n")
        cls.command = [DEPLOY, "-F", cls.config, "--package", given("RLDB_TEST_PACKAGES")]

    def setUp(self) -> None:
        super().setUp()
        self.sshd.reset()
        # The package is slow to copy, so it stays unless a test is about that.
        self.empty("files", "runs", "incoming")

    def empty(self, *folders: str) -> None:
        for folder in folders:
            shutil.rmtree(self.store / folder, ignore_errors=True)

    def deploy(
        self, *arguments: object, options: tuple = ("nano",), status: int = 0
    ) -> subprocess.CompletedProcess[str]:
        return self.execute(*self.command, *options, "--", *arguments, status=status)

    def kept(self, folder: str) -> list[Path]:
        return list((self.store / folder).iterdir())
