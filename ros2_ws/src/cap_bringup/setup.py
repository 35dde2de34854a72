"""Builds cap_bringup with colcon."""

from setuptools import find_packages, setup

setup(
    name="cap_bringup",
    version="0.2.0",
    packages=find_packages(),
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/cap_bringup"]),
        ("share/cap_bringup", ["package.xml"]),
        ("share/cap_bringup/config", ["config/cap.yaml", "config/foxglove.json"]),
        ("share/cap_bringup/launch", ["launch/g1_cap.launch.py", "launch/replay.launch.py"]),
    ],
)
