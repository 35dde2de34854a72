"""Builds cap_evaluation with colcon."""

from setuptools import find_packages, setup

setup(
    name="cap_evaluation",
    version="0.2.0",
    packages=find_packages(),
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/cap_evaluation"]),
        ("share/cap_evaluation", ["package.xml"]),
    ],
)
