#!/usr/bin/env bash
# Installs the trainer with Isaac Gym Preview 4 into .venv-isaac-gym. The argument is NVIDIA's unpacked download.
isaac_gym=$(realpath --canonicalize-missing "${1:-isaacgym}")
source "$(dirname "$0")/lib/common.sh"
venv=$PWD/.venv-isaac-gym
constraints=scripts/constraints-isaac-gym.txt

[ -f "$isaac_gym/python/setup.py" ] ||
  fail "No Isaac Gym in $isaac_gym. Download Preview 4 from developer.nvidia.com/isaac-gym, unpack it, and name its directory."

make_venv 8 8 "Isaac Gym needs Python 3.8."
# Isaac Gym compiles its bridge to torch at the first import.
apt_install g++ ninja-build
pip_install --editable '.[train]' --editable "$isaac_gym/python"
