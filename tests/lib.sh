# shellcheck shell=bash
# Sourced by every shell test, which then runs in an empty folder that is removed afterwards.
# $WARPBACK is the program under test, and $TOP the top of the source tree.

set -euo pipefail
TOP=${TOP:-$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")}
WARPBACK=$(realpath "${WARPBACK:-$TOP/warpback}")
export LC_ALL=C

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 99' TERM INT
trap 'echo "FAIL: ${BASH_SOURCE[0]}:$LINENO: $BASH_COMMAND" >&2' ERR
cd "$scratch"
ulimit -c 0
exec </dev/null

fail() {
    echo "FAIL: $*" >&2
    exit 1
}

skip() {
    echo "SKIP: $*" >&2
    exit 77
}

# need PROGRAM...: skips the test unless all are installed.
need() {
    local program
    for program; do
        command -v "$program" >/dev/null || skip "$program is not installed"
    done
}

# Some distributions' compilers harden by default, which stops the faults that cases have on purpose.
unhardened=(-U_FORTIFY_SOURCE -fno-stack-protector -fno-stack-clash-protection -fcf-protection=none)

# need_gcc_12: for a transcript that depends on how the compiler lays out lines.
need_gcc_12() {
    [[ $(gcc -dumpversion) == 12 ]] || skip "its transcript is of programs built by gcc 12"
}

# compile SOURCE [FLAG...]: builds tests/SOURCE into ./NAME, its base name, with the flags of its
# "// cflags:" line if it has one. $CASE_CC and $CASE_CXX may name other compilers.
compile() {
    local source=$TOP/tests/$1 name=${1##*/} compiler=${CASE_CC:-gcc} flags
    shift
    [[ $source == *.cc ]] && compiler=${CASE_CXX:-g++}
    read -ra flags <<<"$(sed -n 's|^// cflags: ||p' "$source")"
    "$compiler" "${unhardened[@]}" -g -O1 -pthread -o "${name%.*}" "$source" "${flags[@]}" "$@" -lm
}

# expect STATUS COMMAND...: runs it with its output in ./stdout and ./stderr.
expect() {
    local wanted=$1 status=0
    shift
    "$@" >stdout 2>stderr || status=$?
    [[ $status == "$wanted" ]] && return
    tail -n 20 stdout stderr >&2
    fail "status $status, not $wanted: $*"
}

# expect_match FILE REGEX: some line matches the extended regular expression.
expect_match() {
    grep -aEq -- "$2" "$1" && return
    tail -n 40 "$1" >&2
    fail "nothing in $1 matches: $2"
}

# expect_same FILE FILE: they hold the same bytes.
expect_same() {
    diff -u -- "$1" "$2" >&2 || fail "$1 and $2 differ"
}

# expect_json FILE FILTER: the jq filter gives true.
expect_json() {
    [[ $(jq "$2" "$1") == true ]] && return
    head -c 4000 "$1" >&2
    fail "not true of $1: $2"
}

# expect_replay TRACE: replay prints what the last command printed, on both streams.
expect_replay() {
    mv stdout recorded.stdout
    mv stderr recorded.stderr
    expect 0 "$WARPBACK" replay "$1"
    expect_same recorded.stdout stdout
    expect_same recorded.stderr stderr
}

# expect_verified TRACE: check covers every instruction and verifies every interval, whatever
# faults it finds. The report is left in ./report.json.
expect_verified() {
    local instructions
    instructions=$("$WARPBACK" info --format=json "$1" | jq .instructions)
    "$WARPBACK" check --format=json "$1" >report.json || (($? == 1))
    expect_json report.json ".complete and .intervals > 0 and .verified == .intervals"
    expect_json report.json ".instructions == $instructions"
}
