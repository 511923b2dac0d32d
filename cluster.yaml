# A CPU head and up to 16 spot GPU workers on AWS. Change the bucket below, and follow
# docs/clusters.md from this folder.
cluster_name: pga
max_workers: 16
upscaling_speed: 16
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      # Ray's own role could use every bucket of the account.
      IamInstanceProfile: {Name: pga-head}
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3}
  gpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6e.2xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}
      # Ray gives workers no role unless they name one. This one may use only the bucket.
      IamInstanceProfile: {Name: pga-worker}

file_mounts:
  ~/pga: .
# Hidden files stay here, since they may hold secrets.
rsync_exclude: [".*"]
rsync_filter: [.gitignore]

setup_commands:
  - |
    cat > ~/.pga <<'END'
    export PGA_DATA=s3://YOUR-BUCKET/data
    export PGA_OUTPUT=s3://YOUR-BUCKET/runs
    export PGA_GPUS=16
    export PATH=$HOME/venv/bin:$PATH
    END
  - grep -q '^. ~/.pga' ~/.bashrc || sed -i '1i . ~/.pga' ~/.bashrc
  - sudo apt-get -o DPkg::Lock::Timeout=600 update -qq
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -qq --yes python3-venv python3-dev gcc
  - python3 -m venv ~/venv
  - cd ~/pga && ~/venv/bin/pip install --quiet --constraint constraints.txt torch
  - cd ~/pga && ~/venv/bin/pip install --quiet --constraint constraints.txt --editable .

# Ray's security group lets in only SSH, and the dashboard listens on loopback.
head_start_ray_commands:
  - . ~/.pga; ray stop
  - . ~/.pga; cd ~/pga; ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - . ~/.pga; ray stop
  - . ~/.pga; cd ~/pga; ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
