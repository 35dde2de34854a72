import html.parser
import json
import re
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from cap_bag.io.entries import RecordingLabel, make_message, make_standard_topic, serialize_message
from cap_bag.io.reader import open_bag
from cap_bag.io.writer import BagWriter
from cap_bag.report import images
from cap_core.camera.intrinsics import DEPTH_TOPIC
from cap_core.diagnostics import DiagnosticStatus, Level
from cap_ros import conversion, topics
from foreign_bags import run_replay


class ParsedHtml(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_writes_escaped_report_and_video_without_ros(excerpt_bag, tmp_path):
    markup = "</script><b onclick='x'>{{ 7*7 }}&amp;\x1b[2J"
    statuses = [DiagnosticStatus(markup, Level.ERROR, markup)]
    diagnostics_data = serialize_message(conversion.diagnostics_to_message(statuses, 0.0, make_message))
    depth_topic = make_standard_topic(f"/camera/camera/depth/{markup}", conversion.IMAGE)
    path, label = tmp_path / "<i>fall", RecordingLabel()
    with open_bag(excerpt_bag) as bag, BagWriter(path, [*bag.message_counts, depth_topic], label) as writer:
        for message in bag.read_messages(bag.message_counts):
            if message.topic.name == topics.DIAGNOSTICS:
                message = message._replace(data=diagnostics_data)
            writer.write(message._replace(topic=depth_topic) if message.topic.name == DEPTH_TOPIC else message)
    block_imports = "import sys; sys.modules.update(rclpy=None, sensor_msgs=None, mujoco=None)"
    command = [sys.executable, "-c", f"{block_imports}; from cap_cli.main import main; main()", "replay", "<i>fall"]
    stdout = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "&amp;\\x1b[2J" in stdout

    page = ParsedHtml((tmp_path / "<i>fall-report" / "report.html").read_text())
    assert (page.tags.count("script"), page.tags.count("img"), {"b", "i"} & set(page.tags)) == (1, 3, set())
    assert page.text.count(markup) == 3
    assert [link for link in page.links if not link.startswith("data:image/")] == ["video.mp4"]
    for title in ("Perception health", "Expert weights", "Age on arrival", "Events"):
        assert title in page.text

    second_result = json.loads(subprocess.check_output([*command, "--json", "--no-video"], cwd=tmp_path))
    assert (second_result["report"], second_result["video"]) == ("<i>fall-report-2/report.html", None)
    reader = imageio_ffmpeg.read_frames(tmp_path / "<i>fall-report" / "video.mp4")
    width, height = next(reader)["size"]
    frames = [np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]
    assert len(frames) == second_result["ticks"]
    raw, network_input, denoised = (frames[5][40:330, left : left + 448].astype(int) for left in (72, 592, 1040))
    assert np.abs(raw - network_input).mean() < 6 < np.abs(network_input - denoised).mean() < 70


def test_thumbnails_are_limited_and_evenly_spaced(excerpt_bag, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_THUMBNAILS", 6)
    result = run_replay(excerpt_bag, tmp_path)
    times_s = re.findall(r'\[([\d.]+), "[\d.]+ s, ', Path(result["report"]).read_text())
    np.testing.assert_allclose(np.array(times_s, float), result["arrays"]["time_s"][::4], atol=0.006)
