"""Builds cap_bag with colcon."""

from setuptools import find_packages, setup

setup(
    name="cap_bag",
    version="0.2.0",
    packages=find_packages(),
    package_data={"cap_bag.report": ["report.html.jinja"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/cap_bag"]),
        ("share/cap_bag", ["package.xml"]),
    ],
)
