import pytest

from cap_ros.transport import build_dds_environment

FAST_DDS, CYCLONE = "rmw_fastrtps_cpp", "rmw_cyclonedds_cpp"
USER_ENVIRONMENT = {
    "CYCLONEDDS_URI": "unitree.xml",
    "FASTDDS_DEFAULT_PROFILES_FILE": "user.xml",
    "FASTRTPS_DEFAULT_PROFILES_FILE": "user.xml",
    "ROS_DISCOVERY_SERVER": "127.0.0.1:11811",
    "ROS_DOMAIN_ID": "12",
    "ROS_LOCALHOST_ONLY": "0",
}


@pytest.mark.parametrize("distro", ["foxy", "humble"])
@pytest.mark.parametrize(("rmw", "shared_memory"), [(FAST_DDS, True), (CYCLONE, True), (CYCLONE, False)])
def test_localhost_drops_user_discovery_settings(distro, rmw, shared_memory):
    environment = build_dds_environment({**USER_ENVIRONMENT, "ROS_DISTRO": distro}, rmw, shared_memory)
    assert environment == {
        "ROS_DISTRO": distro,
        "ROS_DOMAIN_ID": "12",
        "ROS_LOCALHOST_ONLY": "1",
        "SKIP_DEFAULT_XML_FILE": "1",
    }


@pytest.mark.parametrize("distro", ["foxy", "humble", "jazzy"])
def test_loopback_profile_replaces_localhost_setting(distro):
    environment = build_dds_environment(
        {**USER_ENVIRONMENT, "ROS_DISTRO": distro, "ROS_LOCALHOST_ONLY": "1"}, FAST_DDS, False
    )
    assert environment["FASTRTPS_DEFAULT_PROFILES_FILE"].endswith("cap_ros/loopback_udp.xml")
    assert environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "SYSTEM_DEFAULT"
    assert not {"ROS_LOCALHOST_ONLY", "ROS_DISCOVERY_SERVER"} & environment.keys()


def test_network_discovery_keeps_user_settings():
    current = {**USER_ENVIRONMENT, "CAP_DISCOVERY": "network"}
    assert build_dds_environment(current, FAST_DDS, True) == current
    assert build_dds_environment(current, FAST_DDS, False) == {**current, "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}
