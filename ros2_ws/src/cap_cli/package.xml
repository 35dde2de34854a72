<?xml version="1.0"?>
<package format="3">
  <name>cap_cli</name>
  <version>0.2.0</version>
  <description>The cap command.</description>
  <maintainer email="maintainers@example.invalid">The CAP maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>python3-setuptools</buildtool_depend>

  <exec_depend>cap_bag</exec_depend>
  <exec_depend>cap_bringup</exec_depend>
  <exec_depend>cap_core</exec_depend>
  <exec_depend>cap_evaluation</exec_depend>
  <exec_depend>cap_ros</exec_depend>
  <exec_depend>cap_sim</exec_depend>
  <exec_depend>python3-setuptools</exec_depend>
  <exec_depend>python3-typing-extensions</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>std_srvs</exec_depend>

  <!-- rosdep has no apt package for these, so pip installs them:
       tyro -->

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
