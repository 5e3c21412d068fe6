"""`rldb-net trainer`, `agent` and `bench`, with the example learner."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support import BUILD, EXAMPLES, LSTM, MLP, rldb
from training import TRANSPORTS, Program, trainer


def with_nan_weights(model: onnx.ModelProto) -> bytes:
    weights = model.graph.initializer[0]
    weights.raw_data = np.full(weights.dims, np.nan, np.float32).tobytes()
    return model.SerializeToString()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_examples_return_rises_and_bad_models_leave_the_last_good_one_acting(
    tmp_path, transport
):
    learning = [sys.executable, "-B", EXAMPLES / "learner.py"]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    playing = ["--env=CartPole-v1", "--stochastic", "--wait=100"]
    with (
        trainer(tmp_path, transport) as server,
        Program(tmp_path, "agent", "--trainer", server.address, *playing) as agent,
    ):

        def last(count):
            return agent.of("episode")[-count:]

        def has_learnt():
            return sum(one["reward"] for one in last(20)) > 20 * 150

        with subprocess.Popen(learning, cwd=tmp_path, env=one_thread) as learner:
            try:
                agent.until(has_learnt, "the return rose")
            finally:
                learner.kill()
        untrained = [one["reward"] for one in agent.of("episode") if one["model_version"] == 1]
        assert np.mean(untrained) < 40

        watched = tmp_path / "policy.onnx"
        good = onnx.load(watched)
        good.doc_string = "the last good model"
        watched.write_bytes(good.SerializeToString())
        size = watched.stat().st_size

        def published():
            return [one for one in server.of("published") if one["model"]["size_bytes"] == size]

        version = server.until(published, "it was published")[0]["model_version"]
        agent.until(lambda: last(1)[0]["model_version"] == version, "it acted")
        for count, bad in enumerate([with_nan_weights(good), MLP.read_bytes()], 1):
            watched.write_bytes(bad)
            server.until(lambda n=count: len(server.of("rejected")) == n, "it was rejected")
        played = len(agent.of("episode"))
        agent.until(lambda: len(agent.of("episode")) > played + 5, "the agent went on")
        assert agent.stop() == 0
        assert {one["model_version"] for one in last(5)} == {version}
        assert agent.first("agent")["counts"]["rejected_models"] == 2
        corrupt, mismatched = (one["reason"] for one in server.of("rejected"))
        assert "NaN" in corrupt and "[1, 3]" in mismatched and "[1, 4]" in mismatched
        assert f"model {version + 2} was rejected" in agent.errors.read_text()


@pytest.mark.parametrize(("model", "env"), [(MLP, "Pendulum-v1"), (LSTM, "CartPole-v1")])
def test_an_agent_on_the_trainers_model_earns_what_evaluate_says(tmp_path, model, env):
    flags = ["--env", env, "--n-episodes=4", "--seed=7", "--max-episode-steps=150"]
    [evaluation] = rldb("evaluate", model, *flags, "--n-envs=1")
    with (
        trainer(tmp_path, "zmq", "--watch", model) as server,
        Program(tmp_path, "agent", "--trainer", server.address, "--n-envs=2", *flags) as agent,
    ):
        assert agent.wait() == 0
    episodes = sorted(agent.of("episode"), key=lambda one: one["index"])
    assert [one["reward"] for one in episodes] == evaluation["returns"]
    for one in episodes:
        stored = np.load(tmp_path / f"trajectories/{one['agent']}-{one['index'] // 2:010}.npz")
        assert stored["rewards"].sum() == pytest.approx(one["reward"])
        assert len(stored["observations"]) == len(stored["actions"]) + 1 == one["length"] + 1
        assert stored["truncated"] != stored["terminated"] == (one["length"] < 150)


def test_an_agent_acts_on_while_its_trainer_hangs_and_says_what_was_never_stored(tmp_path):
    with trainer(tmp_path, "grpc") as server:
        flags = ["--trainer", server.address, "--env=Pendulum-v1", "--n-episodes=3", "--wait=0.5"]
        server.process.send_signal(signal.SIGSTOP)
        with Program(tmp_path, "agent", MLP, *flags) as agent:
            assert agent.wait() == 1
    assert len(agent.of("episode")) == agent.first("agent")["counts"]["unacknowledged"] == 3
    assert "3 trajectories were dropped" in agent.errors.read_text()


def test_a_model_is_not_published_until_it_is_whole(tmp_path):
    whole, watched = MLP.read_bytes(), tmp_path / "policy.onnx"
    watched.write_bytes(whole[:1000])
    with trainer(tmp_path, "grpc") as server:
        assert "truncated" in server.first("withheld")["reason"]
        with watched.open("wb", buffering=0) as file:
            # This much is a model already, and only the open file shows that more is to come.
            file.write(whole)
            flags = ["--trainer", server.address, "--wait=1.2"]
            with Program(tmp_path, "agent", *flags) as agent:
                assert agent.wait() == 2
            assert "published none" in agent.first("error")["message"]
            file.write(b"\x32\x03end")
        published = server.first("published")
    assert (published["model_version"], published["model"]["size_bytes"]) == (1, len(whole) + 5)


def test_a_restarted_trainer_sends_only_what_it_finds_at_the_watched_path(tmp_path):
    (tmp_path / "broken.onnx").write_bytes(MLP.read_bytes()[:1000])
    for watched, status in [(MLP, 0), ("typo.onnx", 2), ("broken.onnx", 2), (MLP, 0)]:
        flags = ["--env=Pendulum-v1", "--n-episodes=1", f"--wait={0.5 if status else 100}"]
        with (
            trainer(tmp_path, "grpc", "--watch", watched) as server,
            Program(tmp_path, "agent", "--trainer", server.address, *flags) as agent,
        ):
            assert agent.wait() == status
        if status:
            assert "published none" in agent.first("error")["message"]
        else:
            assert agent.first("episode")["model_version"] == 1


def test_an_agent_rejects_a_model_that_leaves_the_bounds_of_its_environment(tmp_path):
    wild = onnx.load(MLP)
    del wild.metadata_props[:]
    wild.graph.node[-1].output[0] = "tame"
    wild.graph.initializer.append(onnx.numpy_helper.from_array(np.array(50, np.float32), "gain"))
    wild.graph.node.append(onnx.helper.make_node("Mul", ["tame", "gain"], ["action"]))
    onnx.save(wild, tmp_path / "policy.onnx")
    with trainer(tmp_path, "zmq") as server:
        flags = ["--trainer", server.address, "--env=Pendulum-v1", "--rate=1000"]
        with Program(tmp_path, "agent", MLP, *flags) as agent:
            assert "outside the bounds [-2, 2]" in server.first("rejected")["reason"]
            agent.first("episode")
            assert agent.stop() == 0
    assert agent.first("agent")["model_version"] == 0
    for path in tmp_path.glob("trajectories/*.npz"):
        assert np.abs(np.load(path)["actions"]).max() <= 2


def test_the_example_does_not_replace_a_model_that_it_did_not_write(tmp_path):
    (tmp_path / "policy.onnx").write_bytes(MLP.read_bytes())
    learning = [sys.executable, "-B", EXAMPLES / "learner.py"]
    assert subprocess.call(learning, cwd=tmp_path, timeout=120) == 2
    assert (tmp_path / "policy.onnx").read_bytes() == MLP.read_bytes()


def test_a_second_trainer_on_a_folder_is_refused(tmp_path):
    with trainer(tmp_path, "grpc") as first:
        assert first.address
        with trainer(tmp_path, "zmq") as second:
            assert second.wait() == 2
    assert "another trainer" in second.first("error")["message"]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_killed_trainer_loses_nothing_and_stores_nothing_twice(transport):
    soak = [sys.executable, "-B", EXAMPLES.parent / "scripts/soak_network.py", BUILD / "rldb-net"]
    output = subprocess.check_output([*soak, transport, "--agents=8", "--seconds=2"], timeout=120)
    figures = json.loads(output)
    assert (figures["kills"], figures["lost"], figures["stored_twice"]) == (1, 0, 0)


def test_the_bench_takes_every_measure_on_each_transport_and_a_report_draws_them(tmp_path):
    sweep = ["--steps=10,50", "--samples=2", "--periods=50,25,0", "--agents=2", "--duration=0.1"]
    with Program(tmp_path, "bench", *sweep, "--scratch=.", "-o", "network.html") as bench:
        assert bench.wait() == 0
    for what, count in {"connect": 1, "remote_action": 1, "upload": 2, "update": 2}.items():
        assert [one["transport"] for one in bench.of(what)] == ["grpc"] * count + ["zmq"] * count
    assert {one["latency"]["runs"] for one in bench.of("upload") + bench.of("update")} == {2}
    assert [one["counts"]["swaps"] for one in bench.of("swap_step")] == [2, 2]
    paced = [one for one in bench.of("throughput") if "period_ms" in one]
    assert [one["counts"]["steps"] for one in paced] == [4, 8, 4, 8]
    assert all(one["steps_per_s"] <= 2000 / one["period_ms"] for one in paced)
    page = (tmp_path / "network.html").read_text()
    for text in ["upload to acknowledgement", "one remote action", "unpaced", "Steps stored: zmq"]:
        assert text in page
    assert not list(tmp_path.glob("rldb-bench-*"))
