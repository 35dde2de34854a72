<?xml version="1.0"?>
<package format="3">
  <name>cap_bag</name>
  <version>0.2.0</version>
  <description>Recording, replay and corruption of bags.</description>
  <maintainer email="maintainers@example.invalid">The CAP maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>python3-setuptools</buildtool_depend>

  <exec_depend>cap_control</exec_depend>
  <exec_depend>cap_core</exec_depend>
  <exec_depend>cap_perception</exec_depend>
  <exec_depend>cap_ros</exec_depend>
  <exec_depend>cap_sim</exec_depend>
  <exec_depend>python3-jinja2</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-setuptools</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>

  <!-- rosdep has no apt package for these, so pip installs them:
       mcap, msgspec, pyrealsense2, rosbags, tyro, zstandard -->

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
