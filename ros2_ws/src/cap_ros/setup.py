"""Builds cap_ros with colcon."""

from setuptools import find_packages, setup

setup(
    name="cap_ros",
    version="0.2.0",
    packages=find_packages(),
    package_data={"cap_ros": ["loopback_udp.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/cap_ros"]),
        ("share/cap_ros", ["package.xml"]),
    ],
)
