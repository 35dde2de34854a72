"""Maps the trainer's state names to the tensor names in checkpoints, weights files and ONNX graphs.

A state name is an attribute path, as in `BaseTrainer.get_shared_state` and `get_local_state`. In each table below, the
key is a state name and the value a stored name. To rename an attribute, change its key. Never change a value, because
released files use it. New state needs a new entry, and a rule in `migration` for the files that lack it.
"""

from __future__ import annotations

import re
from typing import Mapping, TypeVar

T = TypeVar("T")

MODEL_PREFIX = "model."
"""Precedes `Model`'s parameters, in both state names and stored names."""
PER_RANK_PREFIX = "ranks."
"""Precedes the stored names of the tensors that differ between ranks. Their first axis is the rank."""


def _add_prefixes(state_prefix: str, stored_prefix: str, names: Mapping[str, str]) -> dict[str, str]:
    return {state_prefix + state_name: stored_prefix + stored_name for state_name, stored_name in names.items()}


_RSSM = {
    "depth_encoder": "depth_encoder",
    "proprio_encoder": "proprio_encoder",
    "merge": "merge",
    "from_stoch": "from_stoch",
    "from_actions": "from_actions",
    "input_norm": "input_norm",
    "gates": "gates",
    "gates_norm": "gates_norm",
    "from_deter": "from_deter",
    "posterior": "posterior",
    "prior": "prior",
}
_MODEL = {
    "actor.projection": "actor.projection",
    "actor.projection.convolution": "actor.projection.convolution",
    "actor.projection.head": "actor.projection.head",
    "actor.gate": "actor.gate",
    "actor.log_std": "actor.log_std",
    "actor.experts.input_layer": "actor.experts.first",
    "actor.experts.weights": "actor.experts.weights",
    "actor.experts.biases": "actor.experts.biases",
    "critic.projection": "critic.projection",
    "critic.projection.convolution": "critic.projection.convolution",
    "critic.projection.head": "critic.projection.head",
    "critic.privileged_encoder": "critic.privileged_encoder",
    "critic.scan_encoder": "critic.scan_encoder",
    "critic.experts.input_layer": "critic.experts.first",
    "critic.experts.weights": "critic.experts.weights",
    "critic.experts.biases": "critic.experts.biases",
    "vae.encoder": "vae.encoder",
    "vae.decoder": "vae.decoder",
    "heads.depth": "heads.depth",
    "heads.proprio": "heads.proprio",
    "heads.velocity_and_scan": "heads.ground",
    "heads.offset": "heads.offset",
    "harmony.log_scales": "harmony.log_scales",
    **_add_prefixes("rssm.", "rssm.", _RSSM),
}
_OPTIMIZER = {
    "learning_rate": "rate",
    "skipped_step_count": "skipped",
    "projection": "projection",  # The actor's, when the world model's optimizer trains it.
    **_MODEL,
}
_ENV = {
    "state.terrain_index": "worlds.terrain",
    "state.profile_index": "worlds.profile",
    "state.terrain_level": "worlds.level",
    "state.noise_level": "worlds.noise_level",
    "state.success_rate": "worlds.success_rate",
    "state.seed": "worlds.seed",
    "state.noise_seed": "worlds.noise_seed",
    "state.randomization_index": "worlds.draw",
    "state.episode_step": "worlds.step",
    "state.termination_reason": "worlds.ending",
    "state.needs_physics_write": "worlds.placed",
    "state.steps_until_push": "worlds.steps_to_push",
    "state.command_m_s": "worlds.command_m_s",
    "state.target_heading_rad": "worlds.target_heading_rad",
    "state.turn_rate_rad_s": "worlds.turn_rad_s",
    "state.speed_ratio": "worlds.progress",
    "state.drift_m": "worlds.drift_m",
    "state.action": "worlds.action",
    "state.last_action": "worlds.last_action",
    "state.second_last_action": "worlds.older_action",
    "state.last_joint_velocity_rad_s": "worlds.last_joint_rad_s",
    "state.air_time_s": "worlds.air_s",
    "state.contact_time_s": "worlds.stance_s",
    "state.last_foot_position_m": "worlds.foot_m",
    "state.reward": "worlds.reward",
    "robot_state.root_pose": "bodies.pose",
    "robot_state.linear_velocity_m_s": "bodies.velocity_m_s",
    "robot_state.angular_velocity_rad_s": "bodies.spin_in_pelvis_rad_s",
    "robot_state.joint_position_rad": "bodies.joint_rad",
    "robot_state.joint_velocity_rad_s": "bodies.joint_rad_s",
    "robot_state.link_pose": "bodies.link_pose",
    "robot_state.contact_force_n": "bodies.contact_n",
    "robot_state.overflow_count": "bodies.overflows",
    "robot_state.joint_torque_nm": "bodies.torque_nm",
    "robot_state.external_force_n": "bodies.force_n",
    "physics.qpos": "physics.qpos",
    "physics.qvel": "physics.qvel",
    "physics.qacc_warmstart": "physics.qacc_warmstart",
    "physics.geom_pos": "physics.geom_pos",
    "physics.geom_quat": "physics.geom_quat",
    "physics.geom_size": "physics.geom_size",
    "physics.geom_aabb": "physics.geom_aabb",
    "physics.geom_rbound": "physics.geom_rbound",
    "course_index": "course",
    "termination_counts": "endings",
    "proprio": "proprio",
    "privileged_obs": "privileged",
}
_COLLECTOR = {
    "history": "history",
    "actions": "actions",
    "deter": "deter",
    "stoch": "stoch",
    "not_done": "continues",
    "latents.deter": "latents.deter",
    "latents.feature_mask": "latents.keep",
    "latents.feature_offset": "latents.added",
    "latent_delay_steps": "late_steps",
    "tick_index": "tick_row",
    "teacher_deter": "teacher_deter",
    "teacher_stoch": "teacher_stoch",
    "depth_features": "features",
}
_REPLAY_BUFFER = {
    "write_count": "written",
    "deter": "deter",
    "stoch": "stoch",
    "actions": "actions",
    "not_done": "continues",
    "image": "image",
    "has_frame": "has_frame",
    "proprio": "proprio",
    "target_image": "target",
    "privileged_obs": "privileged",
    "height_profile": "profile",
    "proprio_features": "body",
    "teacher_deter": "teacher_deter",
    "teacher_posterior_logits": "teacher_posterior",
}

STORED_NAMES = {
    **_add_prefixes(MODEL_PREFIX, MODEL_PREFIX, _MODEL),
    **_add_prefixes("teacher.", "teacher.", _RSSM),
    **_add_prefixes("optimizer.ppo.", "optimizer.ppo.", _OPTIMIZER),
    **_add_prefixes("optimizer.vae.", "optimizer.vae.", _OPTIMIZER),
    **_add_prefixes("optimizer.world_model.", "optimizer.world_model.", _OPTIMIZER),
    **_add_prefixes("env.", f"{PER_RANK_PREFIX}env.", _ENV),
    **_add_prefixes("collector.", f"{PER_RANK_PREFIX}collector.", _COLLECTOR),
    **_add_prefixes("replay_buffer.", f"{PER_RANK_PREFIX}replay.", _REPLAY_BUFFER),
    "rng_state": f"{PER_RANK_PREFIX}random",
}
_STATE_NAMES = {stored_name: state_name for state_name, stored_name in STORED_NAMES.items()}
_PARAMETER_SUFFIX = re.compile(r"(\.\d+)*(\.weight|\.bias)?(\.step|\.exp_avg|\.exp_avg_sq|\.momentum)?$")
"""The layer index, the parameter and the optimizer moment. They follow a module's name, and are stored unchanged."""


def get_stored_name(state_name: str) -> str:
    """Return the name under which `state_name` is stored. Raises `KeyError` if it is not in `STORED_NAMES`."""
    stored_name = _translate_name(state_name, STORED_NAMES)
    if stored_name is None:
        raise KeyError(f"The state '{state_name}' has no stored name. Add it to {__name__}.")
    return stored_name


def to_stored_names(state: Mapping[str, T]) -> dict[str, T]:
    """Return `state` under its stored names."""
    return {get_stored_name(name): value for name, value in state.items()}


def to_state_names(stored: Mapping[str, T]) -> dict[str, T]:
    """Return a file's tensors under their state names. Tensors that this trainer does not know are omitted."""
    return {state_name: stored[name] for name in stored if (state_name := _translate_name(name, _STATE_NAMES))}


def _translate_name(name: str, table: Mapping[str, str]) -> str | None:
    if name in table:
        return table[name]
    module_name = _PARAMETER_SUFFIX.sub("", name)
    return table[module_name] + name[len(module_name) :] if module_name in table else None
