"""The summary, HTML page, video and array dump of a replay."""
