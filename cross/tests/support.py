"""What the tests of cross/ share. scripts/test-cross and scripts/check-packages run them."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
AGENTS = REPOSITORY / "tests/fixtures/agents"
PATIENCE_S = 300


def given(variable: str) -> Path:
    if variable not in os.environ:
        raise RuntimeError(f"{variable} is not set; run scripts/test-cross")
    return Path(os.environ[variable])


def records(done: subprocess.CompletedProcess[str]) -> list[dict]:
    return [json.loads(line) for line in done.stdout.splitlines()]


class InFolder(unittest.TestCase):
    """Each test has a folder of its own, which starts with the example policy."""

    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, self.folder)
        for example in (REPOSITORY / "examples").glob("pendulum.*"):
            shutil.copy(example, self.folder)

    def short_walk(self) -> tuple[str, ...]:
        """The arguments for one episode of the example robot, cut to 3 s with its first push."""
        shutil.copytree(REPOSITORY / "examples/quadruped", self.folder / "quadruped")
        task = self.read("quadruped/task.yaml")
        self.assertIn(b"seconds: 10\n", task)
        self.write("quadruped/task.yaml", task.replace(b"seconds: 10\n", b"seconds: 3\n"))
        return ("evaluate", "quadruped/policy.onnx", "--env=quadruped/task.yaml", "--n-episodes=1")

    def assert_walks(self, evaluation: dict) -> None:
        walk = evaluation["locomotion"]
        self.assertEqual(walk["falls"], 0)
        self.assertGreater(evaluation["mean_reward"], 1.2 * walk["standing_reward"])

    def write(self, name: str, contents: bytes) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
        return path

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def execute(
        self, *words: object, status: int = 0, stdin: str = "", **variables: str
    ) -> subprocess.CompletedProcess[str]:
        inherited = {key: value for key, value in os.environ.items() if key != "RLDB_PLUGIN_PATH"}
        done = subprocess.run(
            list(map(str, words)),
            cwd=self.folder,
            env={**inherited, **variables},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout[-2000:] + done.stderr)
        return done
