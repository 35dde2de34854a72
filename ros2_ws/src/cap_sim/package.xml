<?xml version="1.0"?>
<package format="3">
  <name>cap_sim</name>
  <version>0.2.0</version>
  <description>The G1 model, courses, depth corruption and the simulated robot.</description>
  <maintainer email="maintainers@example.invalid">The CAP maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>python3-setuptools</buildtool_depend>

  <exec_depend>cap_core</exec_depend>
  <exec_depend>cap_ros</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-setuptools</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>

  <!-- rosdep has no apt package for these, so pip installs them:
       glfw, imageio_ffmpeg, mujoco, unitree_sdk2py, warp -->

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
