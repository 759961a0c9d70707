# All the tests that the gate leaves out, in slices of under 15 minutes on two cores.

NUM_SLOW_SLICES=14 # The slow tests are dealt out over these. When one nears 15 minutes, raise this number.
OTHER_SLICES=(
  default_on_oldest suites playground suites_on_oldest consumers offline colab_from_a_wheel colab_otherwise arm
  slow_on_oldest
)
NUM_SLICES=$((NUM_SLOW_SLICES + ${#OTHER_SLICES[@]}))

run_slice() {
  if (($1 <= NUM_SLOW_SLICES)); then slice_of_slow "$1"; else "slice_${OTHER_SLICES[$1 - NUM_SLOW_SLICES - 1]}"; fi
}

slice_of_slow() {
  install_window_tools
  use newest
  JAXENV_TEST_OPTIMIZED=1 pytest -m slow --ignore tests/test_install_cell.py --slice "$1/$NUM_SLOW_SLICES"
}

slice_default_on_oldest() {
  install_window_tools
  use oldest
  pytest
}

slice_slow_on_oldest() {
  install_window_tools
  use oldest
  pytest -m "every_jax and slow"
}

slice_suites() {
  use suites
  pytest_of_others -m "" tests/suites --ignore tests/suites/test_mjx.py --ignore tests/suites/test_playground.py
}

slice_playground() {
  install_tools libOSMesa.so:libosmesa6
  use suites
  pytest_of_others -m "" tests/suites/test_mjx.py tests/suites/test_playground.py
}

slice_suites_on_oldest() {
  install_tools libOSMesa.so:libosmesa6
  use suites-oldest
  pytest_of_others tests/suites
}

slice_consumers() {
  export JAXENV_TEST_OPTIMIZED=1
  use consumers
  pytest_of_others tests/consumers --ignore tests/consumers/test_rllib.py
  use rllib
  pytest_of_others --numprocesses=0 tests/consumers/test_rllib.py
}

# XLA compiles for a GPU that is not there. Its plugin takes 4 GB, so that is not kept.
slice_offline() {
  export JAXENV_TEST_OPTIMIZED=1 UV_NO_CACHE=1
  for name in offline offline-oldest; do
    (
      trap 'rm -rf "$work/environments/$name"' EXIT
      use "$name"
      pytest tests/offline
    )
  done
}

slice_colab_from_a_wheel() { colab "upload or url"; }
slice_colab_otherwise() { colab "not (upload or url)"; }

# Each case installs several gigabytes.
colab() {
  use newest
  pytest -m slow -k "$1" --numprocesses=0 tests/test_install_cell.py
}

# The kernels for a 64-bit ARM processor, under emulation.
slice_arm() {
  install_tools qemu-aarch64-static:qemu-user-static
  local arm=$work/environments/arm
  rm -rf "$arm"
  micromamba create --quiet --yes --prefix "$arm" --platform linux-aarch64 --override-channels --channel conda-forge \
    python=3.12 libstdcxx sysroot_linux-aarch64=2.28
  uv pip install --target "$arm/site" --python-version 3.12 --python-platform aarch64-manylinux_2_28 --only-binary :all: \
    --constraints .ci/pins/newest.txt --requirements pyproject.toml
  PYTHONPATH=.:$arm/site qemu-aarch64-static -cpu neoverse-n1 -L "$arm/aarch64-conda-linux-gnu/sysroot" -E PYTHONHOME="$arm" \
    "$arm/bin/python3.12" -W error::RuntimeWarning tests/kernels/on_arm.py
}

# Some suites can download files, and Ray probes the network, so they get only loopback.
pytest_of_others() {
  unshare --map-root-user --net bash -c 'ip link set lo up && exec pytest -W default --disable-warnings "$@"' - "$@"
}
