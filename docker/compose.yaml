# Each service has a profile, so that only one that is named starts. docs/how-to/docker.md has the commands.
name: cap

x-data: &data ${CAP_DATA:-../data}:/data

x-robot: &robot
  profiles: [robot]
  runtime: nvidia
  # The robot's DDS needs it, and so does the lock that allows one motor link on a computer.
  network_mode: host
  # Fast DDS takes all on one host to share memory.
  ipc: host
  restart: "no"
  # The image has its own init, which waits for the motor link. Docker's would not.
  init: false
  # Damping takes a moment; saving the trip takes the rest.
  stop_grace_period: 30s
  cap_add: [SYS_NICE]
  ulimits: {rtprio: 40}
  # USB devices by their major number, so that a camera that reconnects is found again.
  device_cgroup_rules: ["c 189:* rmw"]
  volumes:
    - *data
    - /dev/bus/usb:/dev/bus/usb
    - /run/udev:/run/udev:ro

x-training: &training
  profiles: [training]
  restart: "no"
  init: true
  # For the iteration to end and the checkpoint to be written.
  stop_grace_period: 5m
  shm_size: 2gb
  volumes: [*data]
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

services:
  jetpack5:
    <<: *robot
    build: {context: .., dockerfile: docker/robot.Dockerfile, args: {L4T: r35.3.1}}

  jetpack6:
    <<: *robot
    build: {context: .., dockerfile: docker/robot.Dockerfile, args: {L4T: r36.4.0}}

  sim:
    profiles: [sim]
    build: {context: .., dockerfile: docker/sim.Dockerfile}
    # Loopback only: whatever runs here cannot reach a robot.
    network_mode: none
    restart: "no"
    init: false
    stop_grace_period: 30s
    shm_size: 256mb
    volumes: [*data]

  training:
    <<: *training
    build: {context: .., dockerfile: docker/training.Dockerfile}

  isaac-gym:
    <<: *training
    build:
      context: ..
      dockerfile: docker/isaac-gym.Dockerfile
      additional_contexts: {isaacgym: "${ISAAC_GYM:-../isaacgym}"}
