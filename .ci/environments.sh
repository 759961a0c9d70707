# The virtual environments of .ci/run. Each is installed at the versions in its file in .ci/pins.

# Python, then what `uv pip compile` takes. On Python 3.11, the newest JAX is the oldest that jaxenv supports.
declare -A ENVIRONMENTS=(
  [newest]="3.13 --extra=dev --extra=docs"
  [oldest]="3.11 --extra=dev --resolution=lowest-direct"
  [consumers]="3.11 --extra=gymnax --extra=rsl-rl --extra=sb3 --extra=tianshou --group=consumers"
  [rllib]="3.11 --group=rllib"
  [suites]="3.13 --group=suites"
  [suites-oldest]="3.11 --group=suites"
  [offline]="3.13 --group=offline"
  [offline-oldest]="3.11 --group=offline"
)
# These require packages that do not install on a new Python, and that no test needs.
declare -A WITHOUT_DEPENDENCIES=([newest]=dm_control [oldest]=dm_control [consumers]=gym3)

# use NAME: puts that environment first on the PATH. It is built anew if its pins have changed.
use() {
  local venv=$work/environments/$1 pins=.ci/pins/$1.txt
  if ! cmp --silent "$pins" "$venv/pins.txt"; then install "$1" "$venv" "$pins"; fi
  build_wheel
  uv pip install --python "$venv" --no-deps --reinstall "$wheel"
  PATH=$venv/bin:$PATH
  python -c "import jax, sys; print(f'On Python {sys.version.split()[0]} and jax {jax.__version__}')"
}

# install NAME FOLDER PINS
install() {
  local options extra=${WITHOUT_DEPENDENCIES[$1]:-}
  read -ra options <<<"${ENVIRONMENTS[$1]}"
  build_wheel
  uv venv --clear --python "$(python_of "$1")" "$2"
  if grep --quiet ^torch== "$3"; then # pip also looks among the machine's own wheels, where a small CPU build may lie.
    "$work/tools/bin/pip" --python "$2/bin/python" install --quiet --no-compile --no-deps "$(grep ^torch== "$3")"
  fi
  uv pip install --python "$2" --constraints "$3" --requirements pyproject.toml "${options[@]:1}" "$wheel"
  [[ -z $extra ]] || uv pip install --python "$2" --constraints "$3" --no-deps "$extra"
  cp "$3" "$2/pins.txt"
}

install_wheel_alone() {
  build_wheel
  uv venv --clear --python "$(python_of "$1")" "$work/alone"
  uv pip install --python "$work/alone" --constraints ".ci/pins/$1.txt" "$wheel"
}

# resolve NAME: prints the versions that it would have today.
resolve() {
  local options extra=${WITHOUT_DEPENDENCIES[$1]:-}
  read -ra options <<<"${ENVIRONMENTS[$1]}"
  local compile=(uv pip compile --python "$(python_of "$1")" --no-header --no-annotate)
  "${compile[@]}" --only-binary=:all: --no-binary=gym pyproject.toml "${options[@]:1}"
  [[ -z $extra ]] || "${compile[@]}" --no-deps - <<<"$extra"
}

# Sets `wheel`.
build_wheel() {
  rm -rf "$work/dist"
  uv build --wheel --python "$(python_of oldest)" --out-dir "$work/dist"
  wheel=$(echo "$work"/dist/*.whl)
}

uv() {
  if [[ ! -x $work/tools/bin/uv ]]; then
    "$(python_of oldest)" -m venv --clear "$work/tools"
    "$work/tools/bin/pip" install --quiet uv==0.14.0
  fi
  "$work/tools/bin/uv" --quiet "$@"
}

# It looks on the PATH, and then in pyenv.
python_of() {
  local candidate version=${ENVIRONMENTS[$1]%% *}
  for candidate in "python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python; do
    "$candidate" -c "import sys; print(sys._base_executable)" 2>/dev/null && return
  done
  echo "The environment $1 needs Python $version. Install it, or put it on the PATH." >&2
  return 1
}

install_window_tools() { install_tools Xvfb:xvfb xdotool:xdotool libOSMesa.so:libosmesa6; }

# install_tools NAME:PACKAGE...: installs the packages whose command or library is missing, with apt.
install_tools() {
  local each missing=() as_root=()
  for each in "$@"; do
    command -v "${each%:*}" >/dev/null || [[ $(/sbin/ldconfig -p) == *"${each%:*}"* ]] || missing+=("${each#*:}")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}
