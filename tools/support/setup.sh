# shellcheck shell=bash
# What tools/build, tools/check and tools/quickstart share. They source it from the root of the checkout.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/plumb
# `plumb compare` looks for its interpreter here.
python_env=$cache/env
python=$python_env/bin/python

say() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

# Installs the Debian packages that are missing. Where it cannot, it names them and carries on: they may
# have come another way, and the step that needs one will say so.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "There is no apt here. Plumb needs your system's equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if (($(id -u) != 0)); then
    if ! command -v sudo >/dev/null; then
      say "Without root or sudo these cannot be installed: ${missing[*]}"
      return
    fi
    as_root=(sudo)
  fi
  say "Installing with apt: ${missing[*]}"
  # One unreachable source makes the update fail, though the packages may come from another.
  "${as_root[@]}" apt-get update -qq || say "apt-get update failed; trying the lists that are there"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    fail "apt could not install: ${missing[*]}"
}

# Installs what the C++ build needs, and any further packages given.
install_build_packages() {
  install_packages g++ cmake ninja-build ccache pkg-config \
    libopenblas-dev libeigen3-dev libfmt-dev nlohmann-json3-dev libcli11-dev zlib1g-dev "$@"
}

# Configures and builds one preset of CMakePresets.json.
build_preset() {
  say "Building ($1)"
  cmake --preset "$1" --log-level=WARNING >/dev/null
  cmake --build --preset "$1" >&2
}

pip_install() { "$python" -m pip install --disable-pip-version-check --quiet "$@" >&2; }

# Makes the environment from nothing, with PyTorch in it.
create_python_env() {
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' || fail "python3 must be 3.10 or newer"
  say "Making a Python environment in $python_env"
  python3 -m venv --clear "$python_env"
  if python3 -c 'import torch' 2>/dev/null; then
    say "Using the PyTorch of $(command -v python3), which is left as it is"
    # Their packages are seen after ours. venv's --system-site-packages would miss those of an active venv.
    local packages
    packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    python3 -c 'import sys; print(*sys.path[1:], sep="\n")' >"$packages/borrowed.pth"
  else
    say "Installing PyTorch with pip: several gigabytes, so a few minutes"
    pip_install torch
  fi
}

# Leaves $python able to import PyTorch and the packages of the given requirements files.
prepare_python() {
  # Lists the requirements that are installed. It is absent while pip works, so that a run which was cut
  # short is noticed by the next.
  local record=$python_env/installed installed='' file checksum
  if [[ -f $record ]] && "$python" -c 'import torch' 2>/dev/null; then
    installed=$(<"$record")
  else
    create_python_env
  fi
  for file in "$@"; do
    checksum=$(sha256sum "$file")
    if [[ $installed != *"$checksum"* ]]; then
      say "Installing with pip: $(grep -v '^#' "$file" | paste -sd ' ')"
      rm -f "$record"
      pip_install --requirement "$file"
      installed+=$'\n'$checksum
      echo "$installed" >"$record"
    fi
  done
}
