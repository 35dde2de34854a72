"""Builds cap_cli with colcon."""

from setuptools import find_packages, setup

setup(
    name="cap_cli",
    version="0.2.0",
    packages=find_packages(),
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/cap_cli"]),
        ("share/cap_cli", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["cap = cap_cli.main:main"]},
)
