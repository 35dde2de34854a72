#!/usr/bin/env bash
# Installs the stack on the robot's computer: ROS 2 from apt, Python packages into .venv-robot, and the workspace.
source "$(dirname "$0")/lib/common.sh"
source scripts/lib/dds.sh
source scripts/lib/realsense.sh
source scripts/lib/ros.sh
venv=$PWD/.venv-robot
constraints=scripts/constraints-robot.txt

gpu=false rsusb=false
for option in "$@"; do
  case $option in
    --gpu) gpu=true ;;
    --rsusb) rsusb=true ;;
    *) fail "Unknown option $option. There are --gpu, for NVIDIA's onnxruntime-gpu, and --rsusb, to compile librealsense." ;;
  esac
done

case $(get_os_codename) in
  focal)
    distro=foxy minor=8
    gpu_wheel='jp5/cu114/+f/38f/9120323ff84c2/onnxruntime_gpu-1.16.0-cp38-cp38-linux_aarch64.whl'
    gpu_sha256=38f9120323ff84c264edf73eb41760aa71304c134c109d4fbf41090987b85d42
    ;;
  jammy)
    distro=humble minor=10
    gpu_wheel='jp6/cu126/+f/4eb/e6a8902dc7708/onnxruntime_gpu-1.23.0-cp310-cp310-linux_aarch64.whl'
    gpu_sha256=4ebe6a8902dc7708434b2e1541b3fe629ebf434e16ab5537d1d6a622b42c622b
    ;;
  *) fail "This is for Ubuntu 20.04 (JetPack 5) and 22.04 (JetPack 6), not $(get_os_codename). See docs/how-to/install.md." ;;
esac
if $gpu && [ "$(uname -m)" != aarch64 ]; then
  fail "--gpu installs a wheel for Jetsons, and this computer is $(uname -m). Leave it out."
fi

hide_apt_packages
make_venv "$minor" "$minor" "ROS 2 $distro needs Python 3.$minor."
install_ros "$distro"
apt_install libudev1 libusb-1.0-0
install_dds
# For its dependencies. colcon's copy of the sources is the only one to stay.
pip_install .
pip_uninstall cap-g1

if $gpu; then
  pip_uninstall onnxruntime
  pip_install "${GPU_WHEEL:-https://pypi.jetson-ai-lab.io/$gpu_wheel#sha256=$gpu_sha256}"
else
  pip_uninstall onnxruntime-gpu
  pip_install onnxruntime
fi
if $rsusb; then install_rsusb; else pip_install pyrealsense2; fi

build_workspace "$distro"
echo "Done. In each new shell, run: source $venv/setup.bash"
