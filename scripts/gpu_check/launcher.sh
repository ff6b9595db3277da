#!/usr/bin/env bash
# usage: gpu-check [--help] [OPTIONS] [STEPS]
# Unpacks the archive beside it into a temporary folder, and checks gpurun on this host's GPUs.
# GPURUN_PYTHON names a Python with PyTorch and NumPy (default: python3).
set -euo pipefail
archive=$(dirname "$(realpath "$0")")/gpu-check.tar.gz
python=${GPURUN_PYTHON:-python3}

if ! "$python" -c 'import sys, numpy; sys.exit(sys.version_info < (3, 10))'; then
  echo "gpu-check: $python is not Python 3.10 or later with NumPy; set GPURUN_PYTHON" >&2
  exit 2
fi

root=$(realpath "$(mktemp -d)")
trap 'rm -rf "$root"' EXIT
tar --extract --gzip --no-same-owner --directory "$root" <"$archive"
if ! "$root/start/gpurun" --version >/dev/null; then
  echo "gpu-check: the programs do not start here. They need the kind of processor that they were" \
    "built on, a glibc at least as new, and a TMPDIR that lets programs run." >&2
  exit 2
fi

# Started by its path, so that no `scripts` or `benchmarks` in the current folder is imported.
# It runs in the background because only then can the shell pass a signal on.
PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} "$python" "$root/scripts/gpu_check/__main__.py" "$@" &
trap 'kill $!; wait $!' INT TERM HUP
wait $!
