#!/usr/bin/env bash
# Installs the trainer with MuJoCo Warp, and `cap sim` to try its policies, into .venv. For Debian or Ubuntu.
source "$(dirname "$0")/lib/common.sh"

make_project_venv
apt_install g++ # For torch.compile.
pip_install --editable '.[sim,train]'
