"""The real packages, and `cargo install`, as a user gets them. Only check-packages runs these."""

import csv
import os
import platform
import unittest
from pathlib import Path

from support import InFolder, given, records
from test_emulated import EMULATOR


class Installed(InFolder):
    def unpack(self, kind: str) -> Path:
        (tarball,) = given("RLDB_TEST_PACKAGES").glob(f"rldb-*-{kind}.tar.gz")
        self.execute("tar", "-xzf", tarball)
        package = self.folder / tarball.name.removesuffix(".tar.gz")
        notices = (package / "THIRD-PARTY-NOTICES").read_bytes()
        self.assertEqual(b"(glibc)" in notices, kind.endswith("static"))
        return package

    def run_main_job(self, programs: Path, examples: Path, backends: list[str]) -> None:
        """With nothing on the PATH but the two programs, and an empty home."""
        job = """
            set -e
            rldb export "$0/pendulum.zip" --output policy.onnx
            rldb verify policy.onnx --golden "$0/pendulum.golden.npz" --backend all
            rldb benchmark policy.onnx --backend all --rate 50 --duration 1 >records.jsonl
            rldb-report records.jsonl --output report.html
            rldb tune "$0/pendulum.zip" --env Pendulum-v1 --output-model best.onnx
        """
        bare = ["env", "-i", f"PATH={programs}", f"HOME={self.folder}"]
        done = records(self.execute(*bare, "/bin/sh", "-c", job, examples))
        verified = [
            record["backend"]["name"] for record in done if record["kind"] == "verification"
        ]
        self.assertEqual(verified, backends)
        self.assertIn(b"Control loop at 50 Hz", self.read("report.html"))
        self.assertTrue(self.read("best.onnx"))

    def test_the_unpacked_tarball_runs_the_main_job(self) -> None:
        package = self.unpack(platform.machine())
        self.run_main_job(package / "bin", package / "examples", ["native", "tract"])

    def evaluate_emulated(self, package: Path, folder: Path, seed: int, episodes: int) -> dict:
        """With an empty home, so that only the package can supply MuJoCo."""
        bare = ["env", "-i", f"PATH={os.environ['PATH']}", f"HOME={self.folder}"]
        rldb = [*bare, f"RLDB_LAUNCHER={EMULATOR}", *EMULATOR.split(), package / "bin/rldb"]
        flags = ["--env", folder / "task.yaml", "--seed", seed, "--n-episodes", episodes]
        (record,) = records(self.execute(*rldb, "evaluate", folder / "policy.onnx", *flags))
        self.assertEqual(record["platform"]["arch"], "aarch64")
        return record

    def test_the_example_robot_walks_from_the_aarch64_package(self) -> None:
        package = self.unpack("aarch64")
        self.assert_walks(self.evaluate_emulated(package, package / "examples/quadruped", 0, 2))

    @unittest.skipUnless(os.environ.get("RLDB_TEST_DATA"), "RLDB_TEST_DATA is not set")
    def test_reference_data_a_g1_earns_its_return_from_the_aarch64_package(self) -> None:
        legged, package = given("RLDB_TEST_DATA") / "legged", self.unpack("aarch64")
        rows = csv.DictReader((legged / "returns.tsv").read_text().splitlines(), delimiter="\t")
        (expected,) = (float(row["mean_return"]) for row in rows if row["policy"] == "rl_gym_g1")
        returns = []
        # A few at a time, since each command has a time limit.
        for seed in range(0, 40, 8):
            returns += self.evaluate_emulated(package, legged / "rl_gym_g1", seed, 8)["returns"]
        self.assertEqual(len(set(returns)), 40)
        self.assertAlmostEqual(sum(returns) / 40, expected, delta=0.02 * expected)

    def test_the_packaged_header_and_plugins_are_whole(self) -> None:
        package = self.unpack(platform.machine())
        self.execute("cc", "-fsyntax-only", package / "include/rldb_backend.h")
        for plugin in (package / "lib/rldb/librldb_native.so", "ort"):
            verify = ("verify", "pendulum.onnx", "--golden", "pendulum.golden.npz")
            done = self.execute(package / "bin/rldb", *verify, "--backend", plugin)
            self.assertTrue(Path(records(done)[0]["backend"]["path"]).is_relative_to(package))

    def test_cargo_install_from_git_runs_the_main_job_and_takes_a_plugin(self) -> None:
        root = self.folder / "cargo"
        self.execute("cp", "-R", given("RLDB_TEST_INSTALLED"), root)
        self.run_main_job(root / "bin", self.folder, ["native"])
        (root / "lib").mkdir()
        os.rename(self.unpack(platform.machine()) / "lib/rldb", root / "lib/rldb")
        self.run_main_job(root / "bin", self.folder, ["native", "tract"])

    def test_the_static_core_runs_native_and_explains_itself(self) -> None:
        for arch in ("aarch64", "x86_64"):
            with self.subTest(arch):
                launcher = "" if arch == platform.machine() else f"qemu-{arch}"
                verify = [*launcher.split(), self.unpack(f"{arch}-static") / "bin/rldb", "verify"]
                verify += ["pendulum.zip", "--golden", "pendulum.golden.npz", "--backend"]
                (ran,) = records(self.execute(*verify, "all", RLDB_LAUNCHER=launcher))
                self.assertEqual((ran["backend"]["name"], ran["passed"]), ("native", True))
                (refusal,) = records(
                    self.execute(*verify, "tract", status=2, RLDB_LAUNCHER=launcher)
                )
                self.assertIn("fully static", refusal["message"])

    def test_the_static_core_has_no_simulator_and_says_why(self) -> None:
        package = self.unpack(f"{platform.machine()}-static")
        self.assertEqual(list(package.rglob("libmujoco*")), [])
        (refusal,) = records(self.execute(package / "bin/rldb", *self.short_walk(), status=2))
        self.assertIn("fully static", refusal["message"])
