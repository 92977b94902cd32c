# shellcheck shell=bash
# Sourced by the benchmarks that put the agent on hosts.

# Builds it as it is packaged, static and without the daemon's crates, and prints its path.
build_agent() {
  local host
  host=$(rustc -vV | sed -n 's/^host: //p')
  cargo rustc --locked --quiet --release --bin orbkeeper-agent --no-default-features --target "$host" \
    -- -C target-feature=+crt-static &&
    realpath "${CARGO_TARGET_DIR:-target}/$host/release/orbkeeper-agent"
}
