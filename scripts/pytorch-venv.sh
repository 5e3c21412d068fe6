# shellcheck shell=bash
# Sourced after common.sh: installs PyTorch, SB3, d3rlpy and every kind of environment beside the
# build, once, and points RLDB_PYTHON at them.

home="$CARGO_TARGET_DIR/companion-tests"
export RLDB_PYTHON="$home/venv/bin/python"
conda_packages=(python=3.11 pytorch-cpu=2.8 pip)
pip_packages=(onnx onnxruntime 'stable-baselines3<3' 'sb3-contrib<3' pytest)
# d3rlpy pins an old Gymnasium that it can do without, so it is installed apart from what it needs.
d3rlpy=d3rlpy==2.8.1
pip_packages+=(click colorama dataclasses-json gym h5py scikit-learn structlog tqdm)
# For the Gymnasium bridge and Minari.
pip_packages+=(ale-py Box2D imageio imageio-ffmpeg minari 'mujoco<3.12' opencv-python-headless pillow pygame-ce)
wanted="${conda_packages[*]} ${pip_packages[*]} $d3rlpy"
if [[ ! -f $home/installed.txt || $(<"$home/installed.txt") != "$wanted" ]]; then
    rm -rf "$home"
    # This build has no CUDA libraries, whichever index pip can reach.
    if command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$home/venv" \
            --override-channels --channel conda-forge "${conda_packages[@]}"
    else
        RLDB_HOME=$home rldb install torch >/dev/null
    fi
    "$RLDB_PYTHON" -m pip install --quiet "${pip_packages[@]}"
    "$RLDB_PYTHON" -m pip install --quiet --no-deps "$d3rlpy"
    echo "$wanted" >"$home/installed.txt"
fi
