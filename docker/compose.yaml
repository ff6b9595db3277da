# Trains ./job.yaml on all GPUs. From the job's folder:
#   RUN_AS=$(id -u):$(id -g) docker compose -f CHECKOUT/docker/compose.yaml up --detach
# JOB names another job file in that folder. See docs/install.md.
name: gpurun
services:
  train:
    image: gpurun
    build:
      context: ..
      dockerfile: docker/Dockerfile
    # With --resume a restart continues the run, and never starts a second one.
    command: [run, "${JOB:-job.yaml}", --resume]
    restart: on-failure:5
    # Longer than the job's recovery.grace (30s), so that a save is never cut short.
    stop_grace_period: 45s
    user: "${RUN_AS:-1000:1000}"
    volumes:
      - type: bind
        source: ${PWD:?run this from the job's folder, and under sudo with --preserve-env}
        target: /work
    # For NCCL.
    shm_size: 1gb
    ulimits:
      memlock: -1
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
