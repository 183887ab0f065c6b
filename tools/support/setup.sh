# shellcheck shell=bash
# What the scripts in tools/ share. They source it from the root of the checkout.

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
    libopenblas-dev libeigen3-dev libfmt-dev nlohmann-json3-dev libcli11-dev libdlpack-dev zlib1g-dev \
    libpng-dev libjpeg-dev libgif-dev libwebp-dev libzip-dev libutf8proc-dev libuchardet-dev \
    libarchive-dev libcurl4-openssl-dev libssl-dev "$@"
}

# For plumb-kernels, which a build without them leaves out.
# shellcheck disable=SC2034 # The scripts that source this use it.
kernel_benchmark_packages=(libbenchmark-dev libdnnl-dev)

# Configures and builds one preset of CMakePresets.json. Options for the build may follow.
build_preset() {
  say "Building ($1)"
  cmake --preset "$1" --log-level=WARNING >/dev/null
  cmake --build --preset "$@" >&2
}

install_python() { python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv; }

# Runs `plumb install`, which needs no binary, so the build need not come first.
install_stacks() {
  install_python
  PYTHONPATH=$PWD/bench/harness${PYTHONPATH:+:$PYTHONPATH} \
    python3 -m plumb_harness install --plumb build/bin/plumb "$@" >&2
}
