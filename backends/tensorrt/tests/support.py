"""What the plugin's tests share. scripts/test-tensorrt runs them."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
AGENTS = REPOSITORY / "tests/fixtures/agents"
LSTM = AGENTS / "ppo_lstm_cartpole.zip"
BENCHMARK = "benchmark pendulum.onnx --backend tensorrt --num-runs 20 --no-monitor"
PLUGINS = Path(os.environ["RLDB_TEST_TENSORRT"])
BUILD = Path(os.environ["RLDB_TEST_BUILD"])
DATA = Path(os.environ.get("RLDB_TEST_DATA", ""))
needs_data = unittest.skipUnless("RLDB_TEST_DATA" in os.environ, "needs RLDB_TEST_DATA")


class WithPlugin(unittest.TestCase):
    """Each test has a folder with the example policy, and an engine cache of its own."""

    plugin = "10"

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, self.folder)
        for example in (REPOSITORY / "examples").glob("pendulum.*"):
            shutil.copy(example, self.folder)

    def rldb(self, words, *paths, status=0, program=BUILD / "rldb", **variables):
        """Returns the records."""
        own = {
            "RLDB_PLUGIN_PATH": str(PLUGINS / self.plugin),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }
        done = subprocess.run(
            [program, *words.split(), *paths],
            cwd=self.folder,
            env={**os.environ, **own, **variables},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout[-2000:] + done.stderr)
        self.assertNotIn("rule is broken", done.stderr)
        self.assertNotIn("crashed", done.stderr)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def settings(self, words, *paths, **variables):
        return self.rldb(words, *paths, **variables)[-1]["backend"]["options"]

    def assert_refused(self, words, expected, *paths, **variables):
        self.assertIn(expected, self.rldb(words, *paths, status=2, **variables)[0]["message"])

    def cached(self):
        return sorted((self.folder / "cache/rldb/engines").glob("*"))

    def quantized(self, mode):
        env = "--env Pendulum-v1" if mode == "static" else ""
        self.rldb(f"quantize pendulum.onnx --mode {mode} {env} --output {mode}.onnx")
        return f"{mode}.onnx"
