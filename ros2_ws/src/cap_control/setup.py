"""Builds cap_control with colcon."""

from setuptools import find_packages, setup

setup(
    name="cap_control",
    version="0.2.0",
    packages=find_packages(),
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/cap_control"]),
        ("share/cap_control", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["controller = cap_control.controller.node:main"]},
)
