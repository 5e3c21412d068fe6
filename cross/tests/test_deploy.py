"""How a run on a device starts, ends and fails."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from devices import DEPLOY, WithDevices, wait_for
from support import PATIENCE_S, given, records

ENDLESS = ("benchmark", "pendulum.onnx", "--rate", "50", "--duration", "3600")


class Runs(WithDevices):
    def running(self) -> list[Path]:
        """The /proc folders of the programs that run from the device's store."""
        found = []
        for program in Path("/proc").glob("[0-9]*/exe"):
            with contextlib.suppress(OSError):
                if program.readlink().is_relative_to(self.store):
                    found.append(program.parent)
        return found

    def start_endless_run(self) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            ["env", "--default-signal=INT", *self.command, "nano", "--", *ENDLESS],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        self.addCleanup(process.terminate)
        wait_for(lambda: len(self.running()) == 2 or process.poll() is not None)
        return process

    def only_error(self, done: subprocess.CompletedProcess[str]) -> dict:
        (record,) = records(done)
        self.assertEqual(record["kind"], "error")
        self.assertIn(record["device"], record["message"])
        return record

    def test_the_exit_status_is_rldbs(self) -> None:
        golden = ("--golden", "pendulum.golden.npz", "--atol", "0", "--rtol", "0")
        self.assertFalse(
            records(self.deploy("verify", "pendulum.onnx", *golden, status=1))[0]["passed"]
        )
        (missing,) = records(self.deploy("inspect", "missing.onnx", status=2))
        self.assertEqual((missing["kind"], missing["device"]), ("error", "nano"))

    def test_a_usage_error_on_the_device_leaves_a_record(self) -> None:
        done = self.deploy("benchmark", "--no-such-flag", status=2)
        self.only_error(done)
        self.assertIn("--no-such-flag", done.stderr)

    def test_standard_input_is_left_for_the_caller(self) -> None:
        done = self.execute(
            "sh", "-c", '"$@" && cat', "sh", *self.command, "nano", "--", "info", stdin="kept"
        )
        self.assertTrue(done.stdout.endswith("}\nkept"), done.stdout)

    def test_the_port_and_the_identity_go_to_ssh(self) -> None:
        login = ["-F", "/dev/null", "-p", self.sshd.port, "-i", self.sshd.key]
        login += ["-o", f"UserKnownHostsFile={self.sshd.known_hosts}", "-o", "IdentityAgent=none"]
        package = f"--package={given('RLDB_TEST_PACKAGES')}"
        done = self.execute(DEPLOY, *login, package, "127.0.0.1", "--", "info")
        self.assertEqual(records(done)[0]["device"], f"127.0.0.1:{self.sshd.port}")

    def test_a_host_that_begins_with_a_dash_is_refused(self) -> None:
        done = self.deploy("info", options=("-oProxyCommand=false",), status=2)
        self.assertIn("cannot begin with a dash", done.stderr)

    def test_an_unreachable_device_is_an_error_record(self) -> None:
        record = self.only_error(self.deploy("info", options=("unplugged",), status=2))
        self.assertTrue(record["unreachable"])
        self.assertIn("Connection refused", record["message"])

    def test_an_unknown_host_key_is_an_error_and_no_question(self) -> None:
        options = ("-o", "UserKnownHostsFile=/dev/null", "-o", "BatchMode=no", "nano")
        record = self.only_error(self.deploy("info", options=options, status=2))
        self.assertIn("Host key verification failed", record["message"])

    def test_a_missing_package_says_how_to_build_it(self) -> None:
        self.sshd.fake_tool("uname", "echo aarch64")
        done = self.deploy("info", options=("--package", "empty", "nano"), status=2)
        self.assertIn("cross/package.sh --arch aarch64", self.only_error(done)["message"])

    def test_a_package_that_does_not_run_is_not_installed(self) -> None:
        self.empty("packages")
        self.write("other/bin/rldb", b"\x7fELF for another machine").chmod(0o755)
        self.execute("tar", "-czf", "other.tar.gz", "other")
        done = self.deploy("info", options=("--package", "other.tar.gz", "nano"), status=2)
        self.assertIn("does not run on this", self.only_error(done)["message"])
        self.assertEqual(self.kept("packages"), [])

    def test_a_device_without_tar_is_told_so(self) -> None:
        (self.sshd.tools / "tar").unlink()
        record = self.only_error(self.deploy("info", status=2))
        self.assertIn("tar is not installed", record["message"])
        self.assertNotIn("unreachable", record)

    def test_ctrl_c_stops_the_run_on_the_device(self) -> None:
        process = self.start_endless_run()
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=PATIENCE_S)
        self.assertEqual(process.returncode, -signal.SIGINT)
        wait_for(lambda: not self.running())
        self.assertEqual(self.kept("runs") + self.kept("incoming"), [])

    def test_a_lost_connection_stops_the_run_on_the_device(self) -> None:
        process = self.start_endless_run()
        (ssh,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(ssh), signal.SIGKILL)
        last = process.communicate(timeout=PATIENCE_S)[0].splitlines()[-1]
        self.assertEqual(process.returncode, 2)
        self.assertIn("cut off", json.loads(last)["message"])
        wait_for(lambda: not self.running() and not self.kept("runs"))


class Fleet(WithDevices):
    def test_one_report_compares_the_devices_and_shows_the_unreachable_one(self) -> None:
        self.empty("packages")
        # Both devices share a store too, so their first copies race.
        benchmark = ("benchmark", "pendulum.onnx", "--num-runs", "200", "--output", "own.jsonl")
        fleet = self.execute(
            *("parallel", "--plain", "--jobs", "0", "--quote"),
            *(*self.command, "--fetch-to", "results", "{}", "--", *benchmark),
            *(":::", "nano", "orin", "unplugged"),
            status=1,
            HOME=str(self.folder),
        )
        ran = [record for record in records(fleet) if record["kind"] == "benchmark"]
        self.assertEqual(sorted(record["device"] for record in ran), ["nano", "orin"])
        self.assertEqual(len({record["platform"]["hostname"] for record in ran}), 1)
        self.assertEqual(len(self.kept("packages")), 1)

        program = given("RLDB_TEST_BUILD") / "rldb-report"
        report = self.execute(program, "--format", "markdown", stdin=fleet.stdout).stdout
        for device in ("nano", "orin"):
            self.assertEqual(json.loads(self.read(f"results/{device}/own.jsonl"))["device"], device)
            self.assertRegex(report, rf"\| {device} +\| ran ")
            self.assertRegex(report, rf"\| {device} +\| pendulum.onnx +\| native +\| +200 ")
        self.assertRegex(report, r"\| unplugged +\| unreachable ")

    def test_a_section_that_is_about_one_device_names_it(self) -> None:
        info = self.deploy("info", options=("--name", "left arm", "nano"))
        report = self.execute(given("RLDB_TEST_BUILD") / "rldb-report", stdin=info.stdout)
        self.assertIn("On left arm", report.stdout)
