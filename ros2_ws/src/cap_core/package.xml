<?xml version="1.0"?>
<package format="3">
  <name>cap_core</name>
  <version>0.2.0</version>
  <description>Constants, bundle, depth preparation and Unitree wire format; no ROS.</description>
  <maintainer email="maintainers@example.invalid">The CAP maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>python3-setuptools</buildtool_depend>

  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-psutil</exec_depend>
  <exec_depend>python3-setuptools</exec_depend>
  <exec_depend>python3-typing-extensions</exec_depend>

  <!-- rosdep has no apt package for these, so pip installs them:
       cyclonedds, msgspec, onnxruntime, tyro, unitree_sdk2py -->

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
