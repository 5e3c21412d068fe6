"""Writes `tests/fixtures/leapp_jit`: bundles with TorchScript stages, and LEAPP's own actions.

It needs the package `leapp`, which no test does.
"""

import hashlib
import zipfile
from pathlib import Path

import leapp
import numpy as np
import torch
from leapp import InferenceManager, OutputKindEnum, TensorSemantics, annotate
from torch import nn

FOLDER = Path(__file__).resolve().parents[1] / "fixtures/leapp_jit"
EPISODE_STEPS = 6


def export(name: str, batch: tuple[int, ...], backends: tuple[str, str]) -> None:
    encoder = nn.Sequential(nn.Linear(9, 5), nn.Tanh()).eval()
    policy = nn.Sequential(nn.Linear(8, 6), nn.ELU(), nn.Linear(6, 2)).eval()
    memory, raw = torch.full((*batch, 5), 0.25), torch.zeros(*batch, 2)
    leapp.start(name=name, save_path=str(FOLDER))
    # LEAPP finds the feedback between stages on the second step.
    for _ in range(2):
        given = {"joint_pos": torch.randn(*batch, 2), "last_action": raw}
        angles, last = annotate.input_tensors("encoder", given)
        before = annotate.state_tensors("encoder", {"memory": memory})
        latent = encoder(torch.cat([angles * 0.5, last, before], dim=-1))
        memory = annotate.update_state("encoder", {"memory": 0.5 * before + latent})
        annotate.output_tensors("encoder", {"latent": latent}, export_with=backends[0])

        given = {"latent": latent, "command": torch.randn(*batch, 3)}
        raw = policy(torch.cat(annotate.input_tensors("policy", given), dim=-1))
        kind, joints = OutputKindEnum.JOINT_POSITION, ["hip", "knee"]
        targets = TensorSemantics("joint_targets", raw * 0.25 + 0.1, kind, joints)
        gains = TensorSemantics("kp", torch.full((*batch, 2), 40.0), OutputKindEnum.KP)
        outputs = [targets, TensorSemantics("raw", raw)]
        annotate.output_tensors("policy", outputs, static_outputs=[gains], export_with=backends[1])
    leapp.stop()
    leapp.compile_graph(visualize=False, validate=False)


def drop_source_paths(yaml: Path) -> None:
    """TorchScript keeps them for its error messages."""
    for stage in yaml.parent.glob("*.pt"):
        before = stage.read_bytes()
        with zipfile.ZipFile(stage) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(stage, "w") as archive:
            for name, contents in members.items():
                if not name.endswith(".debug_pkl"):
                    archive.writestr(name, contents)
        for kind in ("md5", "sha256"):
            old, new = (
                hashlib.new(kind, data).hexdigest() for data in (before, stage.read_bytes())
            )
            yaml.write_text(yaml.read_text().replace(old, new))


def write_golden(yaml: Path) -> None:
    rows, actions = [], []
    for _ in range(2):
        bundle = InferenceManager(str(yaml))
        for _ in range(EPISODE_STEPS):
            given = bundle.get_mock_input()
            rows.append(np.concatenate([given[key].numpy().ravel() for key in bundle.inputs]))
            actions.append(bundle(given)["policy/joint_targets"].numpy().flatten())
    starts = np.arange(len(rows)) % EPISODE_STEPS == 0
    golden = yaml.with_suffix(".golden.npz")
    np.savez(golden, observations=rows, actions=actions, episode_starts=starts)


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    for name, batch, backends in [
        ("scripted", (), ("jit-script", "jit-trace")),
        ("mixed", (1,), ("jit-script", "onnx-torchscript")),
    ]:
        export(name, batch, backends)
        yaml = FOLDER / name / f"{name}.yaml"
        drop_source_paths(yaml)
        write_golden(yaml)
        (FOLDER / name / "log.txt").unlink()


if __name__ == "__main__":
    main()
