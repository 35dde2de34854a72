# shellcheck shell=bash disable=SC2154  # Follows common.sh.
# The official ROS 2, and CAP's workspace on top of it.

# install_ros DISTRO
install_ros() {
  local key=/usr/share/keyrings/ros-archive-keyring.gpg
  if ! grep -qs '^[^#]*/ros2/ubuntu' /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; then
    download https://raw.githubusercontent.com/ros/rosdistro/master/ros.key "$key"
    echo "deb [signed-by=$key] http://packages.ros.org/ros2/ubuntu $(get_os_codename) main" |
      run_as_root tee /etc/apt/sources.list.d/ros2.list >/dev/null
  fi
  apt_install "ros-$1-"{diagnostic-msgs,rmw-fastrtps-cpp,ros-base,std-srvs}
  # `ros2 bag` needs this plugin for CAP's recordings, and Humble's base lacks it.
  if [ "$1" = humble ]; then apt_install ros-humble-rosbag2-storage-mcap; fi
}

# The venv sees apt's Python packages, which ROS imports, but pip must not count on them.
hide_apt_packages() {
  rm -f "$venv"/lib/python*/site-packages/apt-packages.pth
}

# build_workspace DISTRO
build_workspace() {
  pip_install colcon-bash colcon-core colcon-ros
  echo "Building ros2_ws"
  # An incremental build would keep modules and commands that have moved to another package.
  rm -rf ros2_ws/build ros2_ws/install
  (cd ros2_ws && "$venv/bin/python" -m colcon build >/dev/null)
  echo /usr/lib/python3/dist-packages >"$(get_site_packages)/apt-packages.pth"

  # The nodes run under the interpreter of `ros2 launch`, so that has to be the venv's.
  printf '#!/usr/bin/env bash\nexec %q %q "$@"\n' "$venv/bin/python" "/opt/ros/$1/bin/ros2" >"$venv/bin/ros2"
  chmod +x "$venv/bin/ros2"

  {
    printf 'source %q\n' "/opt/ros/$1/setup.bash" "$venv/bin/activate" "$PWD/ros2_ws/install/local_setup.bash"
    # rmw_cyclonedds would bring a second Cyclone into the processes that use both ROS and the SDK.
    echo 'export RMW_IMPLEMENTATION=rmw_fastrtps_cpp'
  } >"$venv/setup.bash"
}
