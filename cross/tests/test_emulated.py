"""The aarch64 rldb, on an emulated Jetson Nano's core, acts as this machine's does."""

import os

from support import AGENTS, InFolder, given, records

EMULATOR = "qemu-aarch64 -cpu cortex-a57 -L /usr/aarch64-linux-gnu"
BACKENDS = os.environ.get("RLDB_TEST_BACKENDS", "native").split()
POLICIES = ["ppo_vecnormalize.zip", "ppo_lstm_cartpole.zip", "ppo_dict.zip", "dqn_cartpole.d3"]


class Emulated(InFolder):
    def on_host(self, *arguments: object) -> dict:
        (record,) = records(self.execute(given("RLDB_TEST_BUILD") / "rldb", *arguments))
        return record

    def on_arm(self, *arguments: object) -> dict:
        program = [*EMULATOR.split(), given("RLDB_TEST_AARCH64")]
        (record,) = records(self.execute(*program, *arguments, RLDB_LAUNCHER=EMULATOR))
        self.assertEqual(record["platform"]["arch"], "aarch64")
        return record

    def on_both(self, *arguments: object) -> list[tuple[dict, dict]]:
        """For each backend, its record on aarch64 and the native backend's on this machine."""
        expected = self.on_host(*arguments, "--backend", "native")
        found = [self.on_arm(*arguments, "--backend", backend) for backend in BACKENDS]
        self.assertEqual([record["backend"]["name"] for record in found], BACKENDS)
        return [(record, expected) for record in found]

    def test_export_writes_the_same_bytes(self) -> None:
        for policy in ["pendulum.zip", *(AGENTS / name for name in POLICIES)]:
            with self.subTest(policy):
                self.on_host("export", policy, "-o", "host.onnx")
                self.on_arm("export", policy, "-o", "arm.onnx")
                self.assertEqual(self.read("arm.onnx"), self.read("host.onnx"))

    def test_verify_finds_the_actions_that_the_trainer_gave(self) -> None:
        for policy in (AGENTS / name for name in POLICIES):
            golden = policy.with_suffix(".golden.npz")
            for arm, host in self.on_both("verify", policy, "--golden", golden):
                self.assertTrue(arm["passed"] and host["passed"])
                self.assertEqual(arm["checks"][0]["values"], host["checks"][0]["values"])

    def test_infer_gives_the_same_actions(self) -> None:
        for arm, host in self.on_both(
            "infer", "pendulum.onnx", "--observations", "pendulum.golden.npz"
        ):
            found, expected = arm["values"]["actions"], host["values"]["actions"]
            self.assertGreater(len({action for (action,) in expected}), 10)
            for (ours,), (theirs,) in zip(found, expected, strict=True):
                self.assertAlmostEqual(ours, theirs, delta=1e-5)

    def test_evaluate_earns_the_same_returns(self) -> None:
        cart_pole = (AGENTS / "ppo_lstm_cartpole.zip", "--env", "CartPole-v1")
        for arm, host in self.on_both("evaluate", *cart_pole, "--n-episodes", 3):
            self.assertEqual(arm["returns"], host["returns"])
        pendulum = ("pendulum.onnx", "--env", "Pendulum-v1")
        for arm, host in self.on_both("evaluate", *pendulum, "--n-episodes", 3):
            self.assertEqual(arm["lengths"], [200] * 3)
            for ours, theirs in zip(arm["returns"], host["returns"], strict=True):
                self.assertAlmostEqual(ours, theirs, delta=0.01)

    def test_the_example_robot_walks_as_it_does_here(self) -> None:
        for arm, host in self.on_both(*self.short_walk()):
            self.assert_walks(arm)
            self.assertAlmostEqual(arm["mean_reward"], host["mean_reward"], delta=0.05)

    def test_doctor_passes_on_each_set_of_kernels_that_the_core_has(self) -> None:
        for core, sdot in [("cortex-a57", "skipped"), ("cortex-a76", "passed")]:
            with self.subTest(core):
                emulator = EMULATOR.replace("cortex-a57", core)
                program = [*emulator.split(), given("RLDB_TEST_AARCH64")]
                # This machine's own ONNX Runtime would be there and not load, which is a failure.
                alone = {"RLDB_LAUNCHER": emulator, "RLDB_HOME": str(self.folder / "empty")}
                ran = self.execute(*program, "doctor", "--timeout", 600, **alone)
                (record,) = records(ran)
                self.assertTrue(record["passed"])
                self.assertEqual(record["platform"]["arch"], "aarch64")
                # Whether threads share a step depends on how many CPUs there are.
                checks = [it for it in record["checks"] if "threads" not in it["name"]]
                for subject, status in [
                    ("isa=neon dot_product=none", "passed"),
                    ("isa=neon dot_product=sdot", sdot),
                    ("isa=portable dot_product=none", "passed"),
                    ("native", "passed"),
                    ("mujoco", "passed"),
                ]:
                    found = {it["status"] for it in checks if it["subject"] == subject}
                    self.assertEqual(found, {status}, subject)

    def test_benchmark_times_the_same_outputs_of_the_same_model(self) -> None:
        for arm, host in self.on_both("benchmark", "pendulum.onnx", "--num-runs", 100):
            self.assertEqual(len(arm["latency"]["latencies_ms"]), 100)
            self.assertEqual(arm["model"], host["model"])
            self.assertEqual(arm["computed_outputs"], host["computed_outputs"])
