"""The terrain registry, and courses built from boxes. To add a terrain, append a function to `obstacles.py`."""

from typing import TYPE_CHECKING, Literal

from cap_sim.terrains import obstacles  # noqa: F401  The import fills TERRAINS.
from cap_sim.terrains.registry import TERRAINS, TerrainSpec, list_paper_terrains

__all__ = ["PAPER_TERRAINS", "TERRAINS", "TerrainName", "TerrainSpec"]

PAPER_TERRAINS = list_paper_terrains()

if TYPE_CHECKING:
    TerrainName = str
else:  # Flags, launch arguments and ROS parameters take their choices from this type.
    TerrainName = Literal[tuple(TERRAINS)]
