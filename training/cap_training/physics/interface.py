"""The interface between the environment and a simulator. It is independent of rewards, depth and curricula."""

# mypy: disable-error-code="valid-type"

from typing import Callable, Dict, Protocol, Sequence

import warp as wp

from cap_sim.scene.randomization import RobotParameters
from cap_training.physics.robot import LINK_COUNT, RobotModel
from cap_training.physics.terrain import TerrainData
from cap_training.structs import make_struct

STEP_S = 0.005
"""The physics time step."""


@wp.struct
class RobotState:
    """The state and inputs of each environment's robot.

    The world frame is that of the environment's course. Joints are in the order of `RobotModel.motor_indices`, links
    in the order of `LINKS`, and quaternions are xyzw.
    """

    root_pose: wp.array(dtype=wp.transform)
    """[env] pose of the pelvis, in the world frame."""
    linear_velocity_m_s: wp.array(dtype=wp.vec3)
    """[env] velocity of the pelvis origin, in the world frame."""
    angular_velocity_rad_s: wp.array(dtype=wp.vec3)
    """[env] angular velocity of the pelvis, in the pelvis frame."""
    joint_position_rad: wp.array2d(dtype=float)
    """[env, joint]."""
    joint_velocity_rad_s: wp.array2d(dtype=float)
    """[env, joint]."""
    link_pose: wp.array2d(dtype=wp.transform)
    """[env, link], in the world frame."""
    contact_force_n: wp.array2d(dtype=wp.vec3)
    """[env, link] net contact force, in the world frame. A simulator may omit friction."""
    overflow_count: wp.array(dtype=int)
    """[env] number of control steps in which a full buffer dropped contacts, if the simulator reports that."""

    joint_torque_nm: wp.array2d(dtype=float)
    """Input: [env, joint]."""
    external_force_n: wp.array2d(dtype=float)
    """Input: [env, 3] force at the pelvis origin, in the world frame."""


def make_robot_state(num_envs: int, joint_count: int) -> RobotState:
    """Return a zeroed state."""
    return make_struct(
        RobotState,
        root_pose=wp.zeros(num_envs, dtype=wp.transform),
        linear_velocity_m_s=wp.zeros(num_envs, dtype=wp.vec3),
        angular_velocity_rad_s=wp.zeros(num_envs, dtype=wp.vec3),
        joint_position_rad=wp.zeros((num_envs, joint_count)),
        joint_velocity_rad_s=wp.zeros((num_envs, joint_count)),
        link_pose=wp.zeros((num_envs, LINK_COUNT), dtype=wp.transform),
        contact_force_n=wp.zeros((num_envs, LINK_COUNT), dtype=wp.vec3),
        overflow_count=wp.zeros(num_envs, dtype=int),
        joint_torque_nm=wp.zeros((num_envs, joint_count)),
        external_force_n=wp.zeros((num_envs, 3)),
    )


class Physics(Protocol):
    """A batch of environments with one robot each. Call `write_state` for all of them before the first `step`."""

    robot_state: RobotState
    supports_graph: bool
    """Whether a Warp graph can capture `step`, `read_state` and `write_state`, which then never synchronize."""

    def step(self) -> None:
        """Advance by `STEP_S` under the inputs in `robot_state`. Only the joint state must be current afterwards."""

    def read_state(self) -> None:
        """Update all of `robot_state`. Link poses and contact forces may be those at the start of the last step."""

    def write_state(self, mask: wp.array) -> None:
        """Overwrite the simulated root pose, velocities and joint state with those in `robot_state`.

        Afterwards all link poses are current, and each environment is on the course in `TerrainData.course_index`.

        Args:
            mask: [env] booleans that select the environments to overwrite. Their old state may be non-finite.
        """

    def get_state(self) -> Dict[str, wp.array]:
        """Return the arrays, other than those of `robot_state`, that a new simulation needs to continue this one."""

    def close(self) -> None:
        """Release the simulator, so that another simulation can be created. `robot_state` stays readable."""


PhysicsFactory = Callable[[RobotModel, TerrainData, Sequence[RobotParameters]], Physics]
"""Creates one environment for each `RobotParameters`, with its payload, center of mass, friction and rotor inertias."""
