# shellcheck shell=bash disable=SC2154  # Follows common.sh.
# What librealsense's wheel lacks: its udev rules, and a build that reaches the camera through libusb.

realsense_release=v2.55.1
rsusb_module=$PWD/build/pyrealsense2-rsusb-$realsense_release.so

install_realsense_rules() {
  download "https://raw.githubusercontent.com/realsenseai/librealsense/$realsense_release/config/99-realsense-libusb.rules" \
    /etc/udev/rules.d/99-realsense-libusb.rules
  run_as_root udevadm control --reload-rules
  run_as_root udevadm trigger
}

build_rsusb() {
  [ ! -f "$rsusb_module" ] || return 0
  local source=$PWD/build/librealsense
  apt_install cmake g++ libudev-dev libusb-1.0-0-dev make pkg-config python3-dev python3-venv
  echo "Compiling librealsense $realsense_release"
  check_out https://github.com/realsenseai/librealsense "$realsense_release" "$source"
  cmake -S "$source" -B "$source/build" -DCMAKE_BUILD_TYPE=Release -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
    -DFORCE_RSUSB_BACKEND=ON -DBUILD_SHARED_LIBS=OFF \
    -DBUILD_PYTHON_BINDINGS=ON -DPYTHON_EXECUTABLE="$(command -v "$python")" \
    -DBUILD_{EXAMPLES,GLSL_EXTENSIONS,GRAPHICAL_EXAMPLES,TOOLS}=OFF -DCHECK_FOR_UPDATES=OFF -DIMPORT_DEPTH_CAM_FW=OFF
  cmake --build "$source/build" --target pyrealsense2 --parallel 4
  cp "$source"/build/Release/pyrealsense2.*.so "$rsusb_module"
  rm -rf "$source"
}

install_rsusb() {
  build_rsusb
  pip_uninstall pyrealsense2
  cp --remove-destination "$rsusb_module" "$(get_site_packages)/pyrealsense2.so"
}
