"""Runs a replay to completion, and writes the HTML report, the video and the array dump."""

from __future__ import annotations

import contextlib
import math
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import jinja2
import numpy as np
from tqdm import tqdm

from cap_bag.replay.session import ReplaySession, TimelineSample
from cap_bag.report import charts, images
from cap_bag.report.disk_buffer import DiskBuffer
from cap_bag.report.summary import Summary, summarize_replay
from cap_bag.report.timeline import FAULT_EVENT_KIND, Timeline
from cap_core.camera.intrinsics import FAR_M, NEAR_M
from cap_core.errors import CapError
from cap_core.robot.observation import TICK_PERIOD_S
from cap_core.utils.files import atomic_write, explain_write_errors
from cap_sim.rendering.video_recorder import open_video

REPORT_FILENAME, VIDEO_FILENAME = "report.html", "video.mp4"


def write_report(session: ReplaySession, output_directory: Path, write_video: bool, dump_path: Path | None) -> Summary:
    """Replay `session` and write its outputs. Existing files are replaced only once the new ones are complete."""
    expected_tick_count = math.ceil(session.source.clock.duration_s / TICK_PERIOD_S)
    conditions = session.conditions
    timeline = Timeline(conditions.has_policy_output, conditions.is_same_bundle)
    thumbnail_futures: list[Future[images.Thumbnail]] = []
    thumbnail_stride = 1
    with contextlib.ExitStack() as stack:
        stack.callback(timeline.series.close)
        executor = stack.enter_context(ThreadPoolExecutor(1))
        report_staging_path = stack.enter_context(atomic_write(output_directory / REPORT_FILENAME))
        if write_video:
            video_path = output_directory / VIDEO_FILENAME
            write_frame = stack.enter_context(open_video(video_path, images.VIDEO_SIZE, 1 / TICK_PERIOD_S))
        if dump_path:
            dump_staging_path = stack.enter_context(atomic_write(dump_path))
            dump_buffer = stack.enter_context(contextlib.closing(DiskBuffer(dump_staging_path.parent)))
        for sample in tqdm(session.iter_samples(), total=expected_tick_count, unit="tick", disable=None, leave=False):
            if timeline.series.row_count == images.MAX_THUMBNAILS * thumbnail_stride:
                thumbnail_futures, thumbnail_stride = thumbnail_futures[::2], 2 * thumbnail_stride
            if timeline.series.row_count % thumbnail_stride == 0:
                thumbnail_futures.append(executor.submit(images.render_thumbnail, sample))
            timeline.add_sample(sample)
            if write_video:
                write_frame(images.render_video_frame(sample, show_state=conditions.has_policy_output))
            if dump_path:
                dump_buffer.append_row(_build_dump_row(sample))
        if not timeline.series.row_count:
            warnings = "".join(f" {warning}" for warning in session.source.get_warnings())
            raise CapError(f"{session.bag.path} has no complete tick of five control steps.{warnings} Record it again.")
        timeline.on_bag_end(session.source.clock.duration_s)
        summary = summarize_replay(session, timeline)
        with explain_write_errors(output_directory):
            thumbnails = [future.result() for future in thumbnail_futures]
            _write_html(report_staging_path, session, timeline, summary, thumbnails, write_video)
        if dump_path:
            dump_buffer.save_npz(dump_staging_path)
    return summary


def _build_dump_row(sample: TimelineSample) -> dict[str, np.ndarray | float]:
    """Return the values of one tick under the public array names of `--dump`. `TickResult` gives their shapes."""
    tick, result, clean = sample
    return {
        "time_s": tick.time_s,
        "depth": result.input_m,
        **({} if result.denoised_m is None else {"denoised": result.denoised_m}),
        "frame_use": result.frame_use,
        "health": result.depth_health.health,
        "deter": result.deter,
        "proprio": np.stack([record.proprio for record in tick.records]),
        "action": result.actions,
        "recorded_action": result.recorded_actions,
        "gate": result.gates,
        **({"clean_depth": clean.input_m, "clean_action": clean.actions} if clean else {}),
    }


def _write_html(
    path: Path,
    session: ReplaySession,
    timeline: Timeline,
    summary: Summary,
    thumbnails: list[images.Thumbnail],
    has_video: bool,
) -> None:
    axis = charts.TimeAxis(timeline.series.read_array("time_s"))
    events = sorted(timeline.events)
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    stream = environment.get_template("report.html.jinja").stream(
        bag_name=session.bag.path.resolve().name,
        summary_rows=summary.rows,
        video_filename=VIDEO_FILENAME if has_video else None,
        panel_titles=images.PANEL_TITLES,
        near_m=NEAR_M,
        far_m=FAR_M,
        thumbnails=thumbnails,
        axis=axis,
        chart_width=charts.WIDTH,
        chart_height=charts.HEIGHT,
        charts=charts.build_charts(session, timeline.series, axis),
        events=events,
        fault_times_s=[event.time_s for event in events if event.kind == FAULT_EVENT_KIND],
    )
    stream.dump(str(path), encoding="utf-8", errors="replace")
