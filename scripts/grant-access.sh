#!/usr/bin/env bash
# Lets this user open a RealSense and give the motor link real-time priority.
source "$(dirname "$0")/lib/common.sh"
source scripts/lib/realsense.sh

install_realsense_rules
echo "${SUDO_USER:-$(id -un)} - rtprio 40" | run_as_root tee /etc/security/limits.d/cap.conf >/dev/null
echo "Done. The priority holds from the next login."
