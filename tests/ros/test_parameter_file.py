import pytest

from cap_core.errors import CapError
from cap_ros.parameter_file import load_parameter_file

DRY_RUN_SECTION = "controller:\n  ros__parameters:\n    dry_run: true\n"


@pytest.fixture
def load_text(tmp_path):
    def load_file(text, encoding="utf-8"):
        (tmp_path / "params.yaml").write_bytes(text.encode(encoding))
        return load_parameter_file(str(tmp_path / "params.yaml"))

    return load_file


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-13-01", "2027-13-01"),
        ("2027-01-08", "2027-01-08"),
        ("12:30", "12:30"),
        ("1_000", "1_000"),
        ("null", "null"),
        ("=", "="),
        ("y", True),
        ("OFF", False),
        ("'true'", "true"),
        ("!!str 12", "12"),
        ("-010", -8),
        ("0x1F", 31),
        ("08", 8.0),
        ("8e-2", 0.08),
        ("-.inf", float("-inf")),
        ("[1, 2]", [1, 2]),
    ],
)
def test_values_have_ros_types(load_text, text, expected):
    actual = load_text(f"camera:\n  ros__parameters:\n    value: {text}\n")["camera"]["value"]
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_accepts_bom_crlf_and_missing_final_newline(load_text, encoding, newline):
    text = f"# 20 °C\n{DRY_RUN_SECTION}".rstrip().replace("\n", newline)
    assert load_text(text, encoding) == {"controller": {"dry_run": True}}


def test_joins_namespaces_and_nested_names_across_documents(load_text):
    text = "/robot: {arm: {ros__parameters: {gains: {p: 1}}}}\n---\ncamera:\n---\nrecorder: {ros__parameters: }\n---\n"
    assert load_text(text) == {"robot/arm": {"gains.p": 1}, "camera": {}, "recorder": {}}


def test_explicit_key_overrides_merged_alias(load_text):
    text = "a: {ros__parameters: &shared {x: 1, z: 2}}\nb: {ros__parameters: {z: 3, <<: *shared}}"
    assert load_text(text)["b"] == {"x": 1, "z": 3}


@pytest.mark.parametrize(
    ("suffix", "expected_message"),
    [
        ("controller: {ros__parameters: {stand_up_s: 3.0}}", "node 'controller' is on line 1 and again on line 4"),
        ("/controller: {ros__parameters: {stand_up_s: 3.0}}", "node 'controller' is on line 1 and again on line 4"),
        ("---\ncontroller:", "node 'controller' is on line 1 and again on line 5"),
        ("  ros__parameters: {stand_up_s: 3.0}", "'ros__parameters' is on line 2 and again on line 4"),
        ("    'dry_run': false", "parameter 'dry_run' is on line 3 and again on line 4"),
        ("    a.b: 1\n    a: {b: 2}", "parameter 'a.b' is on line 4 and again on line 5"),
        ("    bundle:", "'bundle' on line 4 has no value"),
        ("  stand_up_s: 3.0", "'stand_up_s' on line 4 is misplaced"),
        ("ros__parameters: {stand_up_s: 3.0}", "'ros__parameters' on line 4 is misplaced"),
        ("    [a]: 1", "must have `name: value` entries"),
        ("    a: &loop {b: *loop}", "refers to its own parent"),
    ],
)
def test_error_names_file_and_lines(load_text, suffix, expected_message):
    with pytest.raises(CapError, match=r"params\.yaml") as error:
        load_text(DRY_RUN_SECTION + suffix)
    assert expected_message in str(error.value)
