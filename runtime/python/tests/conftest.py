import pytest
import torch


@pytest.fixture(autouse=True)
def in_own_folder_with_a_fixed_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
