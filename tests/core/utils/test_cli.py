from dataclasses import dataclass, field

import pytest
import tyro
from typing_extensions import Annotated

from cap_core.utils.cli import parse_command_line, parse_subcommand
from cap_core.utils.settings import setting


@dataclass(frozen=True)
class EnvConfig:
    num_envs: int = setting(4, "Number of environments.", key="worlds")
    seed: int = setting(0, "Random seed.")


@dataclass(frozen=True)
class TrainOptions:
    """Train a policy."""

    run_name: tyro.conf.Positional[str] = setting("first", "Name of the run.", key="run")
    inline: Annotated[EnvConfig, tyro.conf.arg(name="")] = field(default_factory=EnvConfig)
    evaluation: EnvConfig = setting(EnvConfig(num_envs=2), "Evaluation environments.", key="scoring")


def test_flags_are_public_keys():
    options = parse_command_line(TrainOptions, ["second", "--worlds", "8", "--scoring.seed", "1"])
    assert options == TrainOptions("second", EnvConfig(8), EnvConfig(2, seed=1))


def test_default_instance_replaces_field_defaults():
    default = TrainOptions(inline=EnvConfig(16, seed=3))
    assert parse_command_line(TrainOptions, ["--seed", "5"], default=default).inline == EnvConfig(16, seed=5)


def test_attribute_name_is_not_a_flag():
    with pytest.raises(SystemExit, match="2"):
        parse_command_line(EnvConfig, ["--num-envs", "8"])


def test_help_shows_program_and_descriptions(capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_command_line(TrainOptions, ["--help"], prog="cap-example")
    output = capsys.readouterr().out
    assert all(text in output for text in ("cap-example", "Train a policy.", "Random seed."))


def test_subcommand_selects_dataclass():
    commands = {"train": TrainOptions, "env": EnvConfig}
    assert parse_subcommand(commands, ["env", "--worlds", "8"]) == EnvConfig(8)
    assert parse_subcommand(commands, ["train"]) == TrainOptions()
