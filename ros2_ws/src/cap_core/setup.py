"""Builds cap_core with colcon."""

from setuptools import find_packages, setup

setup(
    name="cap_core",
    version="0.2.0",
    packages=find_packages(),
    package_data={"cap_core.bundle": ["default/*"], "cap_core.robot": ["g1_links.csv"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/cap_core"]),
        ("share/cap_core", ["package.xml"]),
    ],
)
