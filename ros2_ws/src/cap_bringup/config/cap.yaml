# Every node parameter, at its default. Copy this file, keep the entries that you change, and pass it as params:=FILE.
camera:
  ros__parameters:
    serial: ""              # Serial number, needed only with several cameras. Keep the quotes.
    width: 480
    height: 270
    fps: 30
    playback: ""            # A RealSense recording to play in a loop instead of opening a camera.

world_model:
  ros__parameters:
    bundle: ""              # Bundle directory; empty for the default bundle. It must match the controller's.
    provider: cpu           # ONNX Runtime execution provider: cpu, cuda or tensorrt.
    depth_topic: ""         # Empty for /camera/camera/depth/image_rect_raw, or else the only published depth topic.
    camera_info_topic: ""   # Empty for the camera_info in the depth topic's namespace.
    rate: 1.0               # Playback rate of `ros2 bag play`. Change it only when this node runs alone.

controller:
  ros__parameters:
    bundle: ""
    provider: cpu
    interface: auto         # Network interface connected to the robot; auto is the one on 192.168.123.0/24.
    interface_wait_s: 5.0   # Timeout for that interface to come up.
    dds_domain: 0
    link_timeout_s: 0.08    # Age of the robot state or the joint targets at which the motor link damps.
    stand_up_s: 2.0         # Minimum duration of the stand-up motion.
    cmd_vel_timeout_s: 0.5  # Time without a /cmd_vel message after which the robot stands.
    dry_run: false          # Run the policy on the robot's sensor data without sending motor commands.
    rate: 1.0               # Bag playback rate. Only replay.launch.py changes it.

recorder:
  ros__parameters:
    record: ""              # A new directory for a bag of the whole run.
    trips: ""               # Directory for the snapshot bags of fault events; empty for ~/.ros/cap/trips.
    trip_s: 30.0            # Time before a fault event that its snapshot covers; 0 disables snapshots.
    trips_max_gb: 2.0       # Total size of the snapshots above which the oldest are deleted; 0 keeps all.
