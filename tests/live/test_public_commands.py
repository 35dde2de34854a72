"""The `--json` keys of the commands that use DDS."""

from public_snapshot import assert_matches_snapshot, list_key_paths, run_json_command


def test_bench_keys():
    assert_matches_snapshot("json: cap bench", list_key_paths(run_json_command("cap", "bench", "--seconds", 0.5)))


def test_doctor_keys_and_check_names():
    result = run_json_command("cap", "doctor", "--sim", "--dds-domain", 57, "--ros-domain", 58)
    assert_matches_snapshot("json: cap doctor", list_key_paths(result))
    assert_matches_snapshot("checks: cap doctor", [check["name"] for check in result["checks"]])
