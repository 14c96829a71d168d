#!/usr/bin/env bash
# Builds the kernel programs into the object that the loader carries.
# With --check it lints them, and fails if the committed object differs from the build.
set -euo pipefail
cd "$(dirname "$0")/programs"

# The BPF target has no prebuilt core library, and building one is unstable.
export RUSTC_BOOTSTRAP=1
flags=(--locked --release --target bpfel-unknown-none -Z build-std=core)
built=target/sockmap.bpf.o

cargo build "${flags[@]}" --target-dir target
# Local symbols hold hashes of the checkout's path.
llvm-objcopy-22 --discard-all --strip-debug target/bpfel-unknown-none/release/sockmap "$built"

if [[ ${1:-} == --check ]]; then
    cargo fmt --check
    cargo clippy "${flags[@]}" --target-dir target -- -D warnings
    cmp "$built" ../loader/sockmap.bpf.o || {
        echo "ebpf/loader/sockmap.bpf.o is stale: run ebpf/build.sh and commit it" >&2
        exit 1
    }
else
    install -m 644 "$built" ../loader/sockmap.bpf.o
fi
