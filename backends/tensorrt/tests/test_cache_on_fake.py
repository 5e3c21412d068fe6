"""The engine cache: what it keeps, what it removes, and when it cannot be written."""

import os

from support import BENCHMARK, BUILD, WithPlugin


class CacheOnFake(WithPlugin):
    def plant(self, name, size, days_since_1970):
        path = self.folder / "cache/rldb/engines" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(size))
        os.utime(path, (0, days_since_1970 * 86400))
        return path

    def test_the_cache_is_by_gpu_and_a_stale_engine_is_built_again(self):
        for variables, expected in (
            ({}, "built"),
            ({}, "cached"),
            ({"FAKE_GPU": "Another"}, "built"),
            ({"FAKE_VERSION": "101601"}, "built"),
            ({"FAKE_STALE": "1"}, "built"),
            ({"FAKE_STALE": "1"}, "cached"),
        ):
            self.assertEqual(self.settings(BENCHMARK, **variables)["engine"], expected)
        self.assertEqual(len(self.cached()), 3)

    def test_a_cache_that_cannot_be_written_is_a_warning(self):
        [record] = self.rldb(f"{BENCHMARK} --backend-option cache_dir=pendulum.onnx/engines")
        self.assertIn("the engine was not cached", record["warnings"][0])
        self.rldb(f"{BENCHMARK} --backend-option cache_dir=none")
        self.assertEqual(self.cached(), [])

    def test_a_write_that_runs_out_of_room_is_a_warning_and_leaves_nothing(self):
        limited = ["-c", 'trap "" XFSZ; ulimit -f 8; exec "$@"', "-", BUILD / "rldb"]
        [record] = self.rldb("", *limited, *BENCHMARK.split(), program="bash")
        self.assertIn("(File too large); choose a writable folder", record["warnings"][0])
        self.assertEqual(self.cached(), [])

    def test_the_engines_used_longest_ago_make_room(self):
        self.rldb(BENCHMARK)
        [used] = self.cached()
        os.utime(used, (0, 0))
        older = self.plant("a" * 64 + ".cached", 600_000, 1)
        newer = self.plant("b" * 64 + ".cached", 600_000, 2)
        self.assertEqual(self.settings(BENCHMARK)["engine"], "cached")
        self.rldb(f"{BENCHMARK} --batch-size 2 --backend-option cache_mb=1")
        self.assertEqual([path.exists() for path in (used, newer, older)], [True, True, False])
        self.assertEqual(len(self.cached()), 3)

    def test_an_abandoned_draft_goes_and_other_files_stay(self):
        ours = "a" * 64 + ".cached"
        abandoned = self.plant(f"{ours}.draft-1-0", 1, 1)
        others = [self.plant(name, 2**21, 1) for name in ("my.cached", f"{ours}.copy", "a" * 64)]
        others.append(self.plant(f"{ours}.draft-2-0", 1, 1))
        others[-1].touch()
        self.rldb(f"{BENCHMARK} --backend-option cache_mb=1")
        self.assertFalse(abandoned.exists())
        self.assertLess(set(others), set(self.cached()))

    def test_a_huge_cached_file_is_not_read(self):
        self.rldb(BENCHMARK)
        os.truncate(self.cached()[0], 2**36)
        self.assertEqual(self.settings(BENCHMARK)["engine"], "built")
        self.assertEqual(self.settings(BENCHMARK)["engine"], "cached")
