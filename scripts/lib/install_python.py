"""Install CPython from conda-forge. Usage: install_python.py VERSION PREFIX."""

import asyncio
import os
import sys

import rattler

version, prefix = sys.argv[1:]
specs = [f"python {version}.*", f"python_abi {version}.* *_cp{version.replace('.', '')}"]  # Not free-threaded.
records = rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
asyncio.run(rattler.install(asyncio.run(records), prefix, show_progress=False))
os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
