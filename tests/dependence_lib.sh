# shellcheck shell=bash
# Helpers for the tests of `warpback check --against`. They bring those of lib.sh with them.

# shellcheck source=tests/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

export OMP_WAIT_POLICY=passive

# record_with THREADS PROGRAM TRACE
record_with() {
    OMP_NUM_THREADS=$1 expect 0 "$WARPBACK" record --force -o "$3" -- "./$2"
}

# judge FILE: compares parallel.wb with sequential.wb, and leaves the report in ./stdout. A clean_
# case must have no fault. Another must have some, all on its variable, that name its marked lines.
judge() {
    local file=$1 source=$TOP/tests/cases/dependences/$1 status=1 line variable global=
    [[ $file != clean_* ]] || status=0
    expect $status "$WARPBACK" check --format=json --only=dependence --against=sequential.wb parallel.wb
    expect_json stdout '.unchecked == [] and all(.faults[]; .kind == "dependence")'
    while read -r line; do
        expect_json stdout "any(.faults[].sites[].stack[]; .line == $line and (.file // \"\" | endswith(\"$file\")))"
    done < <(grep -n "// fault: dependence" "$source" | cut -d: -f1)
    variable=$(sed -n 's|^// variable: ||p' "$source")
    [[ ${CASE_CC:-} != clang* ]] || global=$(sed -n 's|^// clang may make it the global: ||p' "$source")
    [[ -z $variable ]] ||
        expect_json stdout "all(.faults[].variable; IN(\"$variable\", \"${global:-$variable}\"))"
}

# compare_case FILE VERSIONS FLAG...: judges tests/cases/dependences/FILE against each sequential
# version that it has, of those in VERSIONS: "same" is its own binary with one thread, and "other"
# a build without OpenMP or its namesake in sequential/.
compare_case() {
    local file=$1 name=${1%.*} versions=$2 folder=cases/dependences
    shift 2
    echo "$file: $versions $*"
    compile "$folder/$file" "$@"
    record_with 4 "$name" parallel.wb
    if grep -q -- -fopenmp "$TOP/tests/$folder/$file"; then
        set -- "$folder/$file" "$@" -fno-openmp
    elif [[ -e $TOP/tests/$folder/sequential/$file ]]; then
        set -- "$folder/sequential/$file" "$@"
    else
        versions=same
    fi
    if [[ $versions == *same* ]]; then
        record_with 1 "$name" sequential.wb
        judge "$file"
    fi
    if [[ $versions == *other* ]]; then
        compile "$@"
        record_with 1 "$name" sequential.wb
        judge "$file"
    fi
}
