# shellcheck shell=bash
# What speculation must do on any device. It brings the helpers of gpu_lib.sh with it.

# shellcheck source=tests/gpu_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/gpu_lib.sh"

# record_loops TRACE: also keeps the CPU engine's findings in ./cpu.json.
record_loops() {
    [[ -x hot_loops ]] || compile programs/hot_loops.c
    expect 0 "$WARPBACK" record -o "$1" -- ./hot_loops 200
    expect 1 "$WARPBACK" check --engine=cpu --format=json "$1"
    keep_findings cpu.json
}

# speculate WARPBACK TRACE FILTER: the findings are the CPU's, and the filter is true of the figures.
speculate() {
    WARPBACK_WAIT_FOR_COMPILER=2000000 \
        expect 1 "$1" check --engine=gpu --enable=speculation --format=json "$2"
    expect_findings cpu.json
    expect_json stdout ".engine == \"gpu\" and (.techniques.speculation | $3)"
}

# try_speculation WARPBACK
try_speculation() (
    local works='.problem == null and .committed > .strayed and .strayed > 0 and .faulted == 0'
    # What is sampled, and so what is compiled, would otherwise depend on the workers' turns.
    taskset -pc "$(taskset -pc $$ | grep -oP ': \K[0-9]+')" $BASHPID >/dev/null
    record_loops first.wb
    expect 1 "$1" check --engine=gpu --disable=speculation --format=json first.wb
    expect_findings cpu.json
    expect_json stdout '.techniques.speculation | .enabled == false and .committed == null'
    [[ ! -e cache ]] || fail "a check without speculation made a cache"
    speculate "$1" first.wb "$works and .compiled > 0"

    echo "Another run, whose code lies elsewhere, finds the loops in the cache"
    record_loops second.wb
    speculate "$1" second.wb "$works and .from_cache > 0 and .compiled == null"
)
