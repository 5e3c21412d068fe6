"""Signals, and output that cannot be written."""

import json
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

from support import BUILD, LSTM, MLP
from training import Program, trainer, until


def kept(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_an_agent_whose_trainer_is_away_ends_at_a_signal_with_its_records(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        flags = [f"--trainer=zmq://127.0.0.1:{deaf.getsockname()[1]}", "--wait=1000", "--rate=400"]
        flags += ["--env=Pendulum-v1", "--max-episode-steps=5", "--output=kept.jsonl"]
        with Program(tmp_path, "agent", MLP, *flags) as agent:
            agent.first("episode")
            # As `timeout` does.
            for _ in range(2):
                agent.process.terminate()
                time.sleep(0.01)
            assert agent.wait() == 1
    assert kept(tmp_path / "kept.jsonl") == agent.records
    assert agent.first("agent")["counts"]["unacknowledged"] >= len(agent.of("episode"))


def test_a_signal_in_a_sweep_keeps_its_finished_records_and_leaves_no_server_or_file(tmp_path):
    sweep = ["--measure=remote_action", "--measure=throughput", "--transport=zmq", "--samples=1"]
    sweep += ["--periods=100", "--agents=1", "--duration=1000", "--scratch=.", "-o", "kept.jsonl"]
    with Program(tmp_path, "bench", LSTM, "--backend=native", *sweep) as bench:
        bench.first("remote_action")
        bench.until(lambda: list(tmp_path.glob("rldb-bench-*/*/trajectories")), "a trainer began")
        pid = bench.process.pid
        [server] = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        bench.process.terminate()
        assert bench.wait() == -signal.SIGTERM
    assert [one["what"] for one in kept(tmp_path / "kept.jsonl")] == ["remote_action"]
    assert not list(tmp_path.glob("rldb-bench-*")) and not Path(f"/proc/{server}").exists()


def test_a_trainer_that_is_stopped_under_load_counts_all_that_it_stored(tmp_path):
    flags = ["--env=Pendulum-v1", "--max-episode-steps=2", "--n-envs=8"]
    with (
        trainer(tmp_path, "zmq") as server,
        Program(tmp_path, "agent", MLP, "--trainer", server.address, *flags) as agent,
    ):
        agent.until(lambda: len(list(tmp_path.glob("trajectories/*.npz"))) > 20, "it stored")
        assert server.stop() == 0
    stored = len(list(tmp_path.glob("trajectories/*.npz")))
    assert server.first("trainer")["counts"]["stored"] == stored
    assert not list(tmp_path.glob("trajectories/.rldb/staging/*"))


def test_a_trainer_goes_on_when_its_records_meet_a_full_disk(tmp_path):
    command = [BUILD / "rldb-net", "trainer", "--listen=zmq://127.0.0.1:0", "--watch", MLP]
    errors = tmp_path / "errors"
    with (
        open("/dev/full", "w") as full,
        errors.open("w") as said,
        subprocess.Popen(command, cwd=tmp_path, stdout=full, stderr=said) as server,
    ):
        try:
            until(lambda: "cannot write" in errors.read_text(), "it met the full disk")
            [address] = re.findall(r"listening on (\S+)", errors.read_text())
            flags = ["--trainer", address, "--env=Pendulum-v1", "--n-episodes=1"]
            with Program(tmp_path, "agent", *flags) as agent:
                assert agent.wait() == 0
        finally:
            server.terminate()
    assert server.returncode == 2
