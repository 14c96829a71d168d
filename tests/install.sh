#!/usr/bin/env bash
# Installs what the checks and tests need, where it is missing. Debian's packages need root.
set -euo pipefail
cd "$(dirname "$0")/.."

debian_packages() {
    local package missing=()
    for package in iproute2 nftables ethtool haproxy nginx-light libnginx-mod-stream shellcheck strace \
        python3-venv llvm-22-dev; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    if ((${#missing[@]})); then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
    fi
}

bpf_toolchain() {
    local llvm=/usr/lib/llvm-22/bin
    local linker=(bpf-linker --version 0.13.0 --no-default-features --features llvm-22)
    [[ -x $llvm/llvm-config ]] || return 0
    # Without these the object is not rebuilt, which tests/run.sh reports.
    [[ -d $(rustc --print sysroot)/lib/rustlib/src/rust/library ]] ||
        rustup component add rust-src || return 0
    command -v bpf-linker >/dev/null ||
        PATH=$llvm:$PATH cargo install --locked "${linker[@]}" ||
        PATH=$llvm:$PATH cargo install "${linker[@]}" || return 0
}

# The copy of each list shows which versions are installed.
python_packages() {
    local venv=target/tools/venv list=tests/drivers/python/requirements.txt
    cmp -s $list $venv/installed && return
    python3 -m venv --clear $venv
    $venv/bin/pip install --quiet --requirement $list
    cp $list $venv/installed
}

node_packages() {
    local project=tests/drivers/node
    cmp -s $project/package-lock.json $project/node_modules/.installed && return
    (cd $project && npm ci --include=dev)
    cp $project/package-lock.json $project/node_modules/.installed
}

if ((EUID == 0)) && command -v apt-get >/dev/null; then debian_packages; fi
if command -v python3 >/dev/null; then python_packages; fi
if command -v npm >/dev/null; then node_packages; fi
bpf_toolchain
