"""Which files go to a device, and which come back."""

import hashlib
import shutil
import struct

import graphs
from devices import WithDevices
from support import AGENTS, given, records


class Files(WithDevices):
    def test_only_what_the_device_lacks_is_copied(self) -> None:
        self.empty("packages")
        verify = ("verify", "pendulum.onnx", "--golden=pendulum.golden.npz")
        first = self.deploy(*verify)
        self.assertRegex(first.stderr, r"copying rldb-.*\.tar\.gz and 2 of 2 input files")
        self.assertTrue(records(first)[0]["passed"])

        shutil.move(self.folder / "pendulum.onnx", self.folder / "renamed.onnx")
        verify = ("verify", "renamed.onnx", *verify[2:])
        self.assertNotIn("copying", self.deploy(*verify).stderr)

        damaged = self.store / "files" / hashlib.sha256(self.read("renamed.onnx")).hexdigest()
        damaged.chmod(0o644)
        damaged.write_bytes(b"half")
        self.assertIn("copying 1 of 2 input files", self.deploy(*verify).stderr)
        self.assertEqual(self.kept("runs") + self.kept("incoming"), [])

    def test_arguments_and_file_names_stay_text(self) -> None:
        names = ['it\'s a "b" $(touch x) `y` & \\ é\n*.onnx', "-rf.onnx"]
        for name in names:
            self.write(name, self.read("pendulum.onnx"))
        self.write("-rows.csv", b"1,0,0\n")
        arguments = ["benchmark", "--num-runs", "5", "--observations", "-rows.csv", "--", *names]
        ran = records(self.deploy(*arguments))
        self.assertEqual([record["model"]["path"] for record in ran], names)
        self.assertEqual(ran[0]["command"], arguments)

    def test_a_file_outside_the_current_folder_is_found_and_written(self) -> None:
        outside = f"../{self.folder.name}/pendulum.zip"
        self.deploy("export", outside, self.folder / "new/policy.onnx")
        self.assertEqual(self.read("new/policy.onnx"), self.read("pendulum.onnx"))

    def test_external_weights_go_with_their_model(self) -> None:
        location = "parts/" + "w" * 130 + ".bin"
        self.write("net/model.onnx", graphs.with_weights_in(location))
        self.write(f"net/{location}", struct.pack("<4f", 1, 2, 3, 4))
        self.write("rows.csv", b"1,10\n")
        done = self.deploy("infer", "net/model.onnx", "--observations", "rows.csv")
        self.assertEqual(records(done)[0]["values"]["actions"], [[31, 42]])

    def test_a_task_takes_its_robot_and_all_that_the_robot_names(self) -> None:
        evaluate = self.short_walk()
        (beside,) = records(self.deploy(*evaluate))
        self.assertEqual(beside["command"], list(evaluate))

        task = self.read("quadruped/task.yaml").decode()
        task = task.replace("robot: robot.xml", "robot: '../../it''s here/scene.xml'")
        self.write("tasks/flat/task.yaml", task.replace("\n", "\r\n").encode("utf-16"))
        scene = """<mujoco><compiler meshdir="../shapes"/><include\n file='../quadruped/robot.xml'/>
            <asset><mesh file="stone.obj"/></asset><!-- file="../private.key" --></mujoco>"""
        self.write("it's here/scene.xml", scene.encode())
        corners = b"v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n"
        self.write("shapes/stone.obj", corners + b"f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")
        self.write("private.key", b"private")
        (apart,) = records(self.deploy(*evaluate[:2], "--env=tasks/flat/task.yaml", *evaluate[3:]))
        self.assertEqual(apart["returns"], beside["returns"])
        self.assertNotIn(b"private", [file.read_bytes() for file in self.kept("files")])

    def test_an_engine_takes_its_description(self) -> None:
        self.write("a.engine", b"ftrt")
        self.write("a.engine.json", b'{"kind": "model"}')
        done = self.deploy("benchmark", "a.engine", status=2)
        self.assertIn("not the file that a.engine.json describes", done.stderr)

    def test_a_model_cannot_name_a_file_outside_its_folder(self) -> None:
        self.write("private.bin", bytes(16))
        self.write("net/up.onnx", graphs.with_weights_in("../private.bin"))
        self.write("net/linked.onnx", graphs.with_weights_in("link.bin"))
        (self.folder / "net/link.bin").symlink_to("../private.bin")
        self.deploy("benchmark", "net/up.onnx", "net/linked.onnx", status=2)
        self.assertEqual(len(self.kept("files")), 2)

    def test_an_agent_takes_its_statistics_and_the_zoos_settings(self) -> None:
        agent = (AGENTS / "ppo_vecnormalize.zip").read_bytes()
        statistics = (AGENTS / "ppo_vecnormalize.vecnormalize.pkl").read_bytes()
        for name in ("beside/ppo.zip", "zoo/Pendulum-v1.zip", "zoo/best_model.zip"):
            self.write(name, agent)
        self.write("beside/vecnormalize.pkl", statistics)
        self.write("zoo/Pendulum-v1/vecnormalize.pkl", statistics)
        self.write("zoo/Pendulum-v1/config.yml", b"normalize: true\n")
        self.write("zoo/Pendulum-v1/args.yml", b"env: Pendulum-v1\n")
        for name in ("beside/ppo.zip", "zoo/Pendulum-v1", "zoo/best_model.zip"):
            with self.subTest(name):
                self.execute(given("RLDB_TEST_BUILD") / "rldb", "export", name, "-o", "here.onnx")
                self.deploy("export", name, "-o", "there.onnx")
                self.assertEqual(self.read("there.onnx"), self.read("here.onnx"))

        self.write("beside/other.zip", b"another agent")
        refusal = records(self.deploy("inspect", "beside/ppo.zip", status=2))[0]
        self.assertIn("may belong to any of the 2 zips", refusal["message"])

    def test_an_output_that_no_argument_names_goes_to_the_devices_folder(self) -> None:
        mine = self.write("pendulum.onnx", b"mine")
        done = self.deploy("export", "pendulum.zip")
        self.assertIn("fetched rldb-output/nano/pendulum.onnx", done.stderr)
        self.assertGreater(len(self.read("rldb-output/nano/pendulum.onnx")), 1000)
        self.assertEqual(mine.read_bytes(), b"mine")
        self.assertEqual(self.kept("runs"), [])

    def test_a_zoo_is_copied_and_its_results_are_fetched(self) -> None:
        self.write("agents/td3/Pendulum-v1_1/Pendulum-v1.zip", self.read("pendulum.zip"))
        self.deploy("zoo", "--log-dir=agents", "--benchmark-dir", "logs/", "--no-hub", "-n", "200")
        self.assertIn(b"Pendulum-v1", self.read("logs/benchmark.md"))

    def test_a_training_log_here_is_kept_and_rldbs_own_is_replaced(self) -> None:
        theirs = b'#{"t_start": 1.0, "env_id": "Pendulum-v1"}\nr,l,t\n-1200,200,0\n'
        log = self.write("run/monitor.csv", theirs)
        evaluate = ("evaluate", "pendulum.onnx", "--env=Pendulum-v1", "--reward-log=run")
        done = self.deploy(*evaluate, "--n-episodes=1", status=2)
        self.assertIn("run/monitor.csv is already there", records(done)[-1]["message"])
        self.assertEqual(log.read_bytes(), theirs)
        self.empty("runs")
        log.unlink()
        for episodes in (1, 2):
            self.deploy(*evaluate, f"--n-episodes={episodes}")
            self.assertEqual(len(log.read_bytes().splitlines()), 2 + episodes)

    def test_a_fetched_file_keeps_its_mode_and_follows_its_link(self) -> None:
        own = self.write("own.onnx", b"old")
        own.chmod(0o600)
        (self.folder / "link.onnx").symlink_to("own.onnx")
        self.deploy("export", "pendulum.zip", "-o", "link.onnx")
        self.assertEqual(own.read_bytes(), self.read("pendulum.onnx"))
        self.assertEqual(own.stat().st_mode & 0o777, 0o600)

    def test_an_output_never_replaces_an_input(self) -> None:
        done = self.deploy(
            "quantize", "pendulum.onnx", f"--output={self.folder}/pendulum.onnx", status=2
        )
        self.assertIn("is an input", records(done)[0]["message"])

    def test_a_task_is_not_written_on_a_device(self) -> None:
        done = self.deploy("task", "pendulum.onnx", "--output", "walk.yaml", status=2)
        self.assertIn("run rldb task here", records(done)[0]["message"])

    def test_an_output_that_cannot_be_written_here_stays_on_the_device(self) -> None:
        done = self.deploy("export", "pendulum.zip", "-o", "pendulum.onnx/new.onnx", status=2)
        (run,) = self.kept("runs")
        self.assertIn(f"still there, in {run}", records(done)[-1]["message"])
        self.assertTrue((run / "pendulum.onnx/new.onnx").is_file())

    def test_a_copy_that_was_cut_short_is_never_used(self) -> None:
        self.empty("packages")
        head, tar = shutil.which("head"), shutil.which("tar")
        self.sshd.fake_tool("tar", f'{head} -c 600000 | {tar} "$@"; exit 0')
        done = self.deploy("inspect", "pendulum.onnx", status=2)
        self.assertIn("cut short", records(done)[0]["message"])
        self.assertEqual(self.kept("packages") + self.kept("incoming"), [])

        self.sshd.fake_tool("tar", f'exec {tar} "$@"')
        self.assertEqual(records(self.deploy("inspect", "pendulum.onnx"))[0]["kind"], "model")
