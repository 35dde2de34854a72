"""Builds cap_perception with colcon."""

from setuptools import find_packages, setup

setup(
    name="cap_perception",
    version="0.2.0",
    packages=find_packages(),
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/cap_perception"]),
        ("share/cap_perception", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": [
            "camera = cap_perception.camera.node:main",
            "world_model = cap_perception.world_model.node:main",
        ]
    },
)
