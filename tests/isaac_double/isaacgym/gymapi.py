"""The API's names, arguments and types. A test compares them with `isaacgym-stubs`, and calls are type-checked."""

# ruff: noqa: N803

from __future__ import annotations

import copy
import enum
import functools
import inspect
import sys
import weakref
from pathlib import Path
from typing import List

import numpy
from numpy import float32, uint32

from isaacgym import _engine

if "torch" in sys.modules:
    raise ImportError("PyTorch was imported before isaacgym modules.")


class SimType(enum.IntEnum):
    SIM_PHYSX = 0
    SIM_FLEX = 1


class UpAxis(enum.IntEnum):
    UP_AXIS_Y = 0
    UP_AXIS_Z = 1


class DofDriveMode(enum.IntEnum):
    DOF_MODE_NONE = 0
    DOF_MODE_EFFORT = 3


class ContactCollection(enum.IntEnum):
    CC_NEVER = 0
    CC_ALL_SUBSTEPS = 2


class CoordinateSpace(enum.IntEnum):
    ENV_SPACE = 0


SIM_PHYSX: SimType = SimType.SIM_PHYSX
UP_AXIS_Z: UpAxis = UpAxis.UP_AXIS_Z
DOF_MODE_EFFORT: DofDriveMode = DofDriveMode.DOF_MODE_EFFORT
CC_ALL_SUBSTEPS: ContactCollection = ContactCollection.CC_ALL_SUBSTEPS
ENV_SPACE: CoordinateSpace = CoordinateSpace.ENV_SPACE


def _check_type(name, value, annotation):
    types = {"float": (float, int), "int": int, "bool": bool, "str": str, "List": list, "numpy.ndarray": numpy.ndarray}
    type_name, _, dtype = annotation.rstrip("]").partition("[")
    is_instance = isinstance(value, types.get(type_name) or globals()[type_name])
    if not is_instance or (type_name == "numpy.ndarray" and value.dtype != dtype):
        raise TypeError(f"{name} must be {annotation}, not {value!r}")


def _type_checked(method):
    signature = inspect.signature(method)

    @functools.wraps(method)
    def call(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            if name in method.__annotations__:
                _check_type(name, value, method.__annotations__[name])
        return method(*args, **kwargs)

    return call


class _Struct:
    def __init__(self):
        vars(self).update({name: copy.deepcopy(getattr(self, name)) for name in self.__annotations__})

    def __setattr__(self, name, value):
        _check_type(name, value, self.__annotations__[name])
        vars(self)[name] = value


class Vec3(_Struct):
    x: float
    y: float
    z: float

    def __init__(self, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> None:
        self.x, self.y, self.z = x, y, z

    def _to_tuple(self):
        return self.x, self.y, self.z


class Transform(_Struct):
    p: Vec3

    def __init__(self, p: Vec3) -> None:
        self.p = p


class PhysXParams(_Struct):
    use_gpu: bool = False
    solver_type: int = 1
    num_position_iterations: int = 4
    num_velocity_iterations: int = 1
    contact_offset: float = 0.02
    rest_offset: float = 0.001
    bounce_threshold_velocity: float = 0.2
    max_depenetration_velocity: float = 100.0
    contact_collection: ContactCollection = CC_ALL_SUBSTEPS
    max_gpu_contact_pairs: int = 2**20
    default_buffer_size_multiplier: float = 2.0


class SimParams(_Struct):
    dt: float = 1 / 60
    substeps: int = 2
    up_axis: UpAxis = UpAxis.UP_AXIS_Y
    gravity: Vec3 = Vec3(0.0, -9.8, 0.0)
    use_gpu_pipeline: bool = False
    physx: PhysXParams = PhysXParams()


class PlaneParams(_Struct):
    normal: Vec3 = Vec3(0.0, 1.0, 0.0)
    static_friction: float = 1.0
    dynamic_friction: float = 1.0
    restitution: float = 0.0


class TriangleMeshParams(_Struct):
    nb_vertices: int = 0
    nb_triangles: int = 0
    static_friction: float = 1.0
    dynamic_friction: float = 1.0
    restitution: float = 0.0


class AssetOptions(_Struct):
    default_dof_drive_mode: int = 0
    replace_cylinder_with_capsule: bool = False
    use_physx_armature: bool = True
    linear_damping: float = 0.0
    angular_damping: float = 0.5
    max_linear_velocity: float = 1000.0
    max_angular_velocity: float = 64.0


class RigidShapeProperties(_Struct):
    friction: float = 1.0
    restitution: float = 0.0
    filter: int = 0


class RigidBodyProperties(_Struct):
    mass: float = 0.0
    com: Vec3 = Vec3()


class IndexRange(_Struct):
    start: int = 0
    count: int = 0


def _make_struct(struct_type, **values):
    struct = struct_type()
    for name, value in values.items():
        setattr(struct, name, value)
    return struct


class Tensor:
    """Like the real descriptor, it does not keep its data alive."""

    def __init__(self, data):
        self._data = weakref.ref(data)

    def _read(self, dtype="float32", size=None):
        assert self._data() is not None, "The tensor has been freed."
        array = numpy.asarray(self._data())
        assert array.dtype == dtype, f"Expected {dtype}."
        assert size in (None, array.size), "The tensor must cover the whole simulation."
        return array


class Sim(_engine.Simulation):
    pass


class Asset(_engine.UrdfAsset):
    pass


class Env:
    def __init__(self, sim):
        self._sim, self._actors = sim, []


class Gym:
    def __init__(self) -> None:
        self._sim = None

    @_type_checked
    def create_sim(self, compute_device: int, graphics_device: int, type: SimType, params: SimParams) -> Sim:
        assert self._sim is None, "Foundation object exists already. Only one instance per process can be created."
        assert (compute_device, graphics_device, type) == (0, -1, SIM_PHYSX)
        assert (params.substeps, params.up_axis, params.physx.rest_offset) == (1, UP_AXIS_Z, 0)
        assert params.physx.contact_collection != ContactCollection.CC_NEVER
        assert not params.use_gpu_pipeline, "The double's tensors are on the CPU."
        self._sim = Sim(params.dt, params.gravity._to_tuple())
        return self._sim

    @_type_checked
    def destroy_sim(self, arg0: Sim) -> None:
        assert arg0 is self._sim
        arg0.destroy()
        self._sim = None

    @_type_checked
    def add_ground(self, sim: Sim, params: PlaneParams) -> None:
        assert params.normal._to_tuple() == (0, 0, 1)
        sim.has_plane = True
        sim.ground_frictions |= {params.static_friction, params.dynamic_friction}

    @_type_checked
    def add_triangle_mesh(
        self, arg0: Sim, arg1: numpy.ndarray[float32], arg2: numpy.ndarray[uint32], arg3: TriangleMeshParams
    ) -> None:
        assert (arg1.shape, arg2.shape) == ((3 * arg3.nb_vertices,), (3 * arg3.nb_triangles,))
        arg0.boxes = _engine.extract_boxes(arg1.reshape(-1, 3), arg2.reshape(-1, 3))
        arg0.ground_frictions |= {arg3.static_friction, arg3.dynamic_friction}

    @_type_checked
    def load_asset(self, sim: Sim, rootpath: str, filename: str, options: AssetOptions) -> Asset:
        assert options.linear_damping == options.angular_damping == 0
        assert min(options.max_linear_velocity, options.max_angular_velocity) >= 1000
        assert options.use_physx_armature
        assert filename.endswith(".urdf")
        urdf = Path(rootpath, filename).read_text()
        return Asset(urdf, options.replace_cylinder_with_capsule, options.default_dof_drive_mode)

    @_type_checked
    def get_asset_rigid_body_names(self, arg0: Asset) -> List[str]:
        return [body.get("name") for body in arg0.root.iter("body")]

    @_type_checked
    def get_asset_dof_names(self, arg0: Asset) -> List[str]:
        return [joint.get("name") for joint in arg0.root.iter("joint")]

    @_type_checked
    def create_env(self, arg0: Sim, arg1: Vec3, arg2: Vec3, arg3: int) -> Env:
        assert arg1._to_tuple() == arg2._to_tuple() == (0, 0, 0)
        return Env(arg0)

    @_type_checked
    def create_actor(self, env: Env, asset: Asset, pose: Transform, name: str, group: int, filter: int) -> int:
        """The handle is an index within the environment, whereas tensors are indexed over the whole simulation."""
        sim = env._sim
        assert not sim.tensors
        assert group >= 0, "The double's actors cannot collide with each other."
        assert group not in sim.groups, "The double's actors cannot collide with each other."
        actor = _engine.Actor(asset, pose.p._to_tuple(), filter)
        sim.groups.add(group)
        sim.actors.append(actor)
        env._actors.append(actor)
        return len(env._actors) - 1

    @_type_checked
    def get_actor_rigid_body_shape_indices(self, arg0: Env, arg1: int) -> List[IndexRange]:
        counts = [len(body.findall("geom")) for body in arg0._actors[arg1].root.iter("body")]
        return [_make_struct(IndexRange, start=sum(counts[:body]), count=count) for body, count in enumerate(counts)]

    @_type_checked
    def get_actor_rigid_shape_properties(self, arg0: Env, arg1: int) -> List[RigidShapeProperties]:
        return [
            _make_struct(RigidShapeProperties, friction=friction, filter=bits)
            for friction, bits in arg0._actors[arg1].shapes
        ]

    @_type_checked
    def set_actor_rigid_shape_properties(self, arg0: Env, arg1: int, arg2: List[RigidShapeProperties]) -> bool:
        assert not any(shape.restitution for shape in arg2)
        arg0._actors[arg1].shapes = [(shape.friction, shape.filter) for shape in arg2]
        return not arg0._sim.tensors

    @_type_checked
    def get_actor_dof_properties(self, arg0: Env, arg1: int):
        return arg0._actors[arg1].dofs.copy()

    @_type_checked
    def set_actor_dof_properties(self, arg0: Env, arg1: int, arg2) -> bool:
        assert not any(arg2[name].any() for name in ("stiffness", "damping", "friction"))
        arg0._actors[arg1].dofs[:] = arg2
        return not arg0._sim.tensors

    @_type_checked
    def get_actor_rigid_body_properties(self, arg0: Env, arg1: int) -> List[RigidBodyProperties]:
        return [
            _make_struct(
                RigidBodyProperties,
                mass=float(inertial.get("mass")),
                com=Vec3(*map(float, inertial.get("pos").split())),
            )
            for inertial in arg0._actors[arg1].root.iter("inertial")
        ]

    @_type_checked
    def set_actor_rigid_body_properties(
        self, env: Env, actorHandle: int, props: List[RigidBodyProperties], recomputeInertia: bool
    ) -> bool:
        """As in the GPU pipeline, a new center of mass is ignored."""
        assert not recomputeInertia
        for inertial, body in zip(env._actors[actorHandle].root.iter("inertial"), props):
            inertial.set("mass", str(body.mass))
        return not env._sim.tensors

    @_type_checked
    def prepare_sim(self, arg0: Sim) -> bool:
        arg0.prepare()
        return True

    @_type_checked
    def acquire_actor_root_state_tensor(self, arg0: Sim) -> Tensor:
        return Tensor(arg0.tensors["roots"])

    @_type_checked
    def acquire_dof_state_tensor(self, arg0: Sim) -> Tensor:
        return Tensor(arg0.tensors["dof_states"])

    @_type_checked
    def acquire_rigid_body_state_tensor(self, arg0: Sim) -> Tensor:
        return Tensor(arg0.tensors["bodies"])

    @_type_checked
    def acquire_net_contact_force_tensor(self, arg0: Sim) -> Tensor:
        return Tensor(arg0.tensors["contacts"])

    @_type_checked
    def refresh_actor_root_state_tensor(self, arg0: Sim) -> bool:
        return arg0.refresh("roots")

    @_type_checked
    def refresh_dof_state_tensor(self, arg0: Sim) -> bool:
        return arg0.refresh("dof_states")

    @_type_checked
    def refresh_rigid_body_state_tensor(self, arg0: Sim) -> bool:
        return arg0.refresh("bodies")

    @_type_checked
    def refresh_net_contact_force_tensor(self, arg0: Sim) -> bool:
        return arg0.refresh("contacts")

    @_type_checked
    def set_actor_root_state_tensor_indexed(self, arg0: Sim, arg1: Tensor, arg2: Tensor, arg3: int) -> bool:
        return arg0.submit("set_root", arg1, arg0.tensors["roots"].size, arg2, arg3)

    @_type_checked
    def set_dof_state_tensor_indexed(self, arg0: Sim, arg1: Tensor, arg2: Tensor, arg3: int) -> bool:
        return arg0.submit("set_dof_states", arg1, arg0.tensors["dof_states"].size, arg2, arg3)

    @_type_checked
    def set_dof_actuation_force_tensor(self, arg0: Sim, arg1: Tensor) -> bool:
        return arg0.submit("set_efforts", arg1, len(arg0.tensors["dof_states"]))

    @_type_checked
    def apply_rigid_body_force_tensors(
        self, sim: Sim, forceTensor: Tensor, torqueTensor: Tensor, space: CoordinateSpace
    ) -> bool:
        size = sim.tensors["contacts"].size
        return sim.submit("set_forces", forceTensor, size) and sim.submit("set_torques", torqueTensor, size)

    @_type_checked
    def simulate(self, arg0: Sim) -> None:
        arg0.simulate()

    @_type_checked
    def fetch_results(self, arg0: Sim, arg1: bool) -> None:
        arg0.is_running &= not arg1


@functools.lru_cache(None)
def acquire_gym() -> Gym:
    return Gym()
