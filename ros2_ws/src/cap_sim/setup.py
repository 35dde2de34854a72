"""Builds cap_sim with colcon."""

from setuptools import find_packages, setup

setup(
    name="cap_sim",
    version="0.2.0",
    packages=find_packages(),
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/cap_sim"]),
        ("share/cap_sim", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["sim_robot = cap_sim.emulator.node:main"]},
)
