"""Hyperparameters of the learning algorithms. The defaults are those of the `default` preset."""

from __future__ import annotations

from dataclasses import dataclass, field

from cap_core.utils.settings import setting

_FRACTION, _LEARNING_RATE, _WEIGHT, _COUNT = (0.0, 1.0), (1e-7, 0.1), (0.0, 1e4), (1, 1024)


@dataclass(frozen=True)
class PpoConfig:
    """The PPO update of the actor and the critic."""

    steps: int = setting(25, "Control steps per environment in each iteration.", _COUNT)
    epochs: int = setting(3, "Passes over each rollout.", _COUNT)
    minibatches: int = setting(8, "Minibatches per epoch. Each holds all steps of some environments.", _COUNT)
    critic_fraction: float = setting(
        0.2, "Fraction of a minibatch's steps that train the critic and the VAE.", (0.01, 1.0), key="critic_share"
    )
    learning_rate: float = setting(1e-3, "Initial learning rate. It then adapts to the KL divergence.", _LEARNING_RATE)
    max_learning_rate: float = setting(2e-3, "Upper bound of the adaptive learning rate.", _LEARNING_RATE)
    learning_rate_growth: float = setting(
        1.2, "Factor on the learning rate while the KL divergence is below half the target.", (1.0, 10.0)
    )
    target_kl: float = setting(
        0.012, "Target KL divergence. Above twice this, the learning rate is divided by 1.5.", (1e-5, 1.0)
    )
    clip: float = setting(0.2, "Clip range of the probability ratio.", (0.01, 1.0))
    discount: float = setting(0.99, "Discount factor per control step.", _FRACTION)
    gae_lambda: float = setting(0.95, "λ of generalized advantage estimation.", _FRACTION)
    entropy_weight: float = setting(0.003, "Weight of the entropy bonus.", _FRACTION)
    policy_weight: float = setting(
        1.0, "Weight of the policy loss and its entropy bonus. With 0, PPO trains only the critic.", _WEIGHT
    )
    value_weight: float = setting(1.0, "Weight of the value loss.", _WEIGHT)
    max_gradient_norm: float = setting(1.0, "Gradients are clipped to this norm.", (1e-3, 1e6))
    initial_std: float = setting(0.9, "Initial standard deviation of the exploration noise.", (1e-3, 10.0))
    symmetry_weight: float = setting(0.0, "Weight of the mirror loss. Needs supervised features.", _WEIGHT)
    muon: bool = setting(False, "Update hidden matrices with Muon instead of Adam.")


@dataclass(frozen=True)
class VaeConfig:
    """The update of the proprioceptive VAE (Eq. 6)."""

    learning_rate: float = setting(1e-3, "Constant learning rate.", _LEARNING_RATE)
    proprio_weight: float = setting(4.0, "Weight of the mean squared error of the next proprioception.", _WEIGHT)
    velocity_weight: float = setting(0.25, "Weight of the mean squared error of the base velocity.", _WEIGHT)
    kl_weight: float = setting(0.005, "Weight of the KL divergence: the β of the β-VAE.", _WEIGHT)
    max_gradient_norm: float = setting(10.0, "Gradients are clipped to this norm.", (1e-3, 1e6))


@dataclass(frozen=True)
class WorldModelLossWeights:
    """The weights of the losses of Eq. 5. They apply after harmony scaling."""

    depth: float = setting(6.0, "Reconstruction of the noise-free, level depth image.", _WEIGHT)
    proprio: float = setting(1.0, "Reconstruction of the proprioception.", _WEIGHT)
    kl: float = setting(1.0, "KL divergence between the posterior and the prior.", _WEIGHT)
    scan: float = setting(3.0, "Prediction of the height scan from the deterministic state.", _WEIGHT)
    velocity: float = setting(1.0, "Prediction of the base velocity from the deterministic state.", _WEIGHT)


@dataclass(frozen=True)
class WorldModelConfig:
    """The update of the world model, and its replay buffer."""

    updates: int = setting(6, "Gradient steps per iteration.", (0, 1024))
    batch_size: int = setting(128, "Sequences per gradient step.", (1, 4096), key="batch")
    sequence_length: int = setting(12, "Length of each sequence, in ticks.", _COUNT, key="ticks")
    stored_state: bool = setting(True, "Start each sequence from its state in the rollout, not from the initial state.")
    learning_rate: float = setting(6e-4, "Learning rate before warm-up and decay are applied.", _LEARNING_RATE)
    max_gradient_norm: float = setting(200.0, "Gradients are clipped to this norm.", (1e-3, 1e6))
    harmony: bool = setting(True, "Learn a scale for each loss, as in HarmonyDream.")
    weights: WorldModelLossWeights = field(default_factory=WorldModelLossWeights)
    offset_weight: float = setting(1.0, "Weight of the lateral offset's error within the velocity loss.", _WEIGHT)
    feature_weight: float = setting(0.0, "Weight of the feature regression. With 0, PPO trains the features.", _WEIGHT)
    muon: bool = setting(False, "Update hidden matrices with Muon instead of Adam.")
    num_replay_envs: int = setting(
        1024, "Maximum number of environments that feed the replay buffer.", (1, 65536), key="replay_worlds"
    )
    replay_ticks: int = setting(128, "Capacity of the replay buffer, in ticks per environment.", (1, 65536))


@dataclass(frozen=True)
class FaultConfig:
    """Probabilities per tick of faults between the camera and the actor."""

    feature_dropout: float = setting(0.1, "Feature dropout at the highest noise level: the paper's p_max.", _FRACTION)
    dropped_frames: float = setting(0.02, "The frame is dropped, and the prior replaces the posterior.", _FRACTION)
    late_latents: float = setting(0.05, "The actor keeps the previous latent for one to five more steps.", _FRACTION)


@dataclass(frozen=True)
class ScheduleConfig:
    """Schedules of the reward weights, the learning rates and the teacher stage."""

    teacher_samples: float = setting(0.0, "Samples after which no actor reads ground-truth features.", (0.0, 1e15))
    warmup_iterations: int = setting(20, "Iterations of learning-rate warm-up.", (0, 10**6))
    ramp_fraction: float = setting(
        0.5, "Fraction of the budget over which penalties rise to their full weight.", _FRACTION, key="ramp_share"
    )
    penalty_start: float = setting(0.4, "Initial weight of a penalty, as a fraction of its full weight.", _FRACTION)
    action_rate_start: float = setting(0.3, "Initial weight of the action-rate penalty, as a fraction.", _FRACTION)
    anneal_fraction: float = setting(
        0.25,
        "Final fraction of the budget, in which PPO's learning rate and entropy weight are annealed.",
        _FRACTION,
        key="anneal_share",
    )
    world_model_decay: float = setting(
        0.85, "Fraction by which the world model's learning rate decays over the run.", _FRACTION
    )
