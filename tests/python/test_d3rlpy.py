"""Models of every algorithm and encoder, made by d3rlpy itself, against its own `predict`."""

import subprocess

import numpy as np
import pytest
import torch
from d3rlpy import algos
from d3rlpy import preprocessing as scalers
from d3rlpy.models import encoders, q_functions

VECTOR, IMAGE = (5,), (2, 36, 38)
SMALL = encoders.VectorEncoderFactory([7, 6])
STANDARD = scalers.StandardObservationScaler(mean=np.arange(5) / 9, std=np.arange(5) / 2 + 0.3)
TORQUES = scalers.MinMaxActionScaler(minimum=np.array([-1, 0, 2.0]), maximum=np.array([1, 4, 2.5]))
PIXELS = scalers.PixelObservationScaler()


def save(folder, config, shape=VECTOR):
    """Saves a model with random weights, and its actions. Returns the two paths."""
    torch.manual_seed(0)
    model = config.create()
    model.create_impl(shape, 3)
    modules = model.impl.modules
    for module in modules.get_torch_modules().values():
        for name, tensor in module.state_dict().items():
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 2)
            elif tensor.is_floating_point():
                tensor.normal_(0, 1.2 / tensor[0].numel() ** 0.5 if tensor.dim() > 1 else 0.4)
    model.save(str(folder / "model.d3"))
    random = np.random.default_rng(0)
    if shape == IMAGE:
        rows = random.integers(0, 256, (12, *shape), np.uint8)
    else:
        rows = random.normal(0, 2, (32, *shape)).astype(np.float32)
    np.savez(folder / "golden.npz", observations=rows, actions=model.predict(rows))
    return folder / "model.d3", folder / "golden.npz"


CONTINUOUS = "AWAC BC CalQL CQL DDPG IQL PLAS PLASWithPerturbation PRDC ReBRAC SAC TD3 TD3PlusBC"
DISCRETE = "DiscreteBC DiscreteBCQ DiscreteCQL DiscreteSAC DoubleDQN DQN NFQ"

ENCODERS = {
    "every norm": encoders.VectorEncoderFactory(
        [7, 6], "gelu", use_batch_norm=True, use_layer_norm=True, dropout_rate=0.0
    ),
    "no last activation": encoders.VectorEncoderFactory(
        [7, 6], "tanh", use_batch_norm=True, exclude_last_activation=True
    ),
    "GEGLU last": encoders.VectorEncoderFactory([7, 6], "none", last_activation="geglu"),
    "SimBa": encoders.SimBaEncoderFactory(feature_size=6, hidden_size=9, n_blocks=2),
}

PIXEL_ENCODERS = {
    "default": encoders.DefaultEncoderFactory(),
    "own filters": encoders.PixelEncoderFactory(
        [[4, 5, 3], [3, 3, 2]], 8, "swish", True, 0.2, last_activation="tanh"
    ),
}


@pytest.mark.parametrize("name", CONTINUOUS.split())
def test_each_continuous_algorithm_acts_as_predict_does(name, tmp_path, check_export):
    config = getattr(algos, f"{name}Config")(observation_scaler=STANDARD, action_scaler=TORQUES)
    check_export(*save(tmp_path, config), "--algo", name)


@pytest.mark.parametrize("name", DISCRETE.split())
def test_each_discrete_algorithm_acts_as_predict_does(name, tmp_path, check_export):
    check_export(*save(tmp_path, getattr(algos, f"{name}Config")()), "--algo", name)


@pytest.mark.parametrize("opset", [11, 17, 18])
@pytest.mark.parametrize("name", ENCODERS)
def test_each_vector_encoder_is_reproduced(name, opset, tmp_path, check_export):
    config = algos.BCConfig(encoder_factory=ENCODERS[name], policy_type="stochastic")
    check_export(*save(tmp_path, config), "--opset", opset)


@pytest.mark.parametrize("name", PIXEL_ENCODERS)
def test_each_pixel_encoder_is_reproduced(name, tmp_path, check_export):
    config = algos.BCConfig(encoder_factory=PIXEL_ENCODERS[name], observation_scaler=PIXELS)
    check_export(*save(tmp_path, config, IMAGE))


@pytest.mark.parametrize(
    "head", [q_functions.QRQFunctionFactory(n_quantiles=4), q_functions.IQNQFunctionFactory(True)]
)
def test_quantile_ensembles_are_averaged(head, tmp_path, check_export):
    config = algos.DiscreteBCQConfig(encoder_factory=SMALL, q_func_factory=head, n_critics=3)
    check_export(*save(tmp_path, config), "--opset", 18)


@pytest.mark.parametrize(
    ("name", "reason"), [("DecisionTransformer", "Decision Transformer"), ("BCQ", "at random")]
)
def test_what_cannot_be_reproduced_is_refused_by_name(name, reason, tmp_path):
    model = getattr(algos, f"{name}Config")().create()
    model.create_impl(VECTOR, 3)
    model.save(str(tmp_path / "model.d3"))
    done = subprocess.run(
        ["rldb", "export", "model.d3"], cwd=tmp_path, capture_output=True, check=False
    )
    assert done.returncode == 2
    assert reason in done.stderr.decode()
