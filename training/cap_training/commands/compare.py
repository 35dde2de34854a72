"""The command `cap-compare`."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Tuple

import tyro

from cap_core.errors import CapError
from cap_core.utils.cli import CommandResult, parse_command_line, run_cli
from cap_core.utils.files import atomic_write
from cap_core.utils.settings import setting
from cap_training.checkpoints.run_directory import create_output_directory
from cap_training.commands import EXTRA
from cap_training.commands.scoring import ScoringCommand, require_distinct
from cap_training.comparison.studies import PLOTTED_STUDIES, STUDIES, StudyName
from cap_training.comparison.tables import JsonObject, format_study


@dataclass(frozen=True)
class CompareCommand(ScoringCommand):
    """Reproduce one of the paper's tables or figures with trained policies."""

    study: tyro.conf.Positional[StudyName] = setting(
        "sweep", "Table 1, A7 or A8, the perception sweep of Fig. 3, or the recovery study of Appendix B.5."
    )
    policies: tyro.conf.Positional[Tuple[str, ...]] = setting(
        ("default",), "Run directories, checkpoints, weights files or bundles."
    )
    output_directory: Optional[Path] = setting(
        None, "The directory for STUDY.json, STUDY.md and, if the study has a plot, STUDY.png. Required.", key="out"
    )

    def run(self) -> CommandResult:
        """Load all policies first, so that a bad path fails early. Then evaluate each, saving the results so far."""
        require_distinct("The list of policies", self.policies)
        paths, study = self._get_output_paths(), STUDIES[self.study]
        with self.start_evaluation(len(self.policies) * max(len(study.conditions), 1)) as (device, protocol):
            from cap_training.comparison.baselines import evaluate_baseline, load_baseline
            from cap_training.comparison.plots import save_study_plot

            baselines = [load_baseline(source, device, self.provider) for source in self.policies]
            results: JsonObject = {
                "study": self.study,
                "device": device.name,
                "sim": self.sim,
                "trials": self.trial_count,
                "seeds": self.seeds,
                "policies": [],
                "files": list(map(str, paths.values())),
            }
            create_output_directory(paths["json"].parent)
            for baseline in baselines:
                results["policies"].append(evaluate_baseline(baseline, study, protocol, self.multipliers))
                markdown = f"# {study.title}\n\n{self.caption}\n\n{format_study(results)}\n"
                for extension, content in (("json", json.dumps(results, indent=1) + "\n"), ("md", markdown)):
                    with atomic_write(paths[extension]) as staging_path:
                        staging_path.write_text(content, "utf-8", "backslashreplace")
        if "png" in paths:
            with atomic_write(paths["png"]) as staging_path:
                save_study_plot(results, staging_path)
        return CommandResult(results, f"{markdown}\nWrote {', '.join(results['files'])}")

    def _get_output_paths(self) -> dict[str, Path]:
        """Return the output paths by file extension. Raise `CapError` if one of them exists."""
        if self.output_directory is None:
            raise CapError("Specify the output directory with --out.")
        extensions = ("json", "md", "png") if self.study in PLOTTED_STUDIES else ("json", "md")
        directory = self.output_directory.expanduser()
        paths = {extension: directory / f"{self.study}.{extension}" for extension in extensions}
        for path in filter(os.path.lexists, paths.values()):
            raise CapError(f"{path} already exists. Remove it, or choose another --out.")
        return paths


def main() -> None:
    """Run `cap-compare`."""
    run_cli("cap-compare", lambda: parse_command_line(CompareCommand, prog="cap-compare").run(), EXTRA)
