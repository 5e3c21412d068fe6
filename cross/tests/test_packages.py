"""The real packages, and `cargo install`, as a user gets them. Only check-packages runs these."""

import os
import platform
from pathlib import Path

from support import InFolder, given, records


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

    def test_the_packaged_header_and_plugins_are_whole(self) -> None:
        package = self.unpack(platform.machine())
        self.execute(
            "cc", "-fsyntax-only", "-I", package / "include", package / "examples/controller.c"
        )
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
