# Fails each write and each allocation of a small recording in turn; and, as root, fills real disks.
. "$(dirname "$0")/../lib.sh"
. "$TOP/tests/failure_lib.sh"

compile programs/long_run.c
small=(sh -c 'echo a; trap "echo b" USR1; kill -USR1 $$; /bin/echo c')
fail_each write 1 'No space left' "${small[@]}"
fail_each disk 1 'No space left' "${small[@]}"
fail_each write 1 'No space left' --ring=1M ./long_run 40
fail_each memory 1 'memory|thread|address space' "${small[@]}"

for size in 8 16 100 1000 4000 7000 10000 15000; do
    fill_up 'ulimit -f' t.wb with_size_limit $size
done

# ext4 gives back some of what it had reserved once it has written.
use_up_disk() {
    for _ in 1 2 3; do
        dd if=/dev/zero bs=1k >>disk/rest 2>/dev/null || sync -f disk
    done
}

# expect_full_disk: ./disk is mounted, with 9 MiB or so.
expect_full_disk() {
    fill_up 'No space left' disk/t.wb
    start_endless
    "$WARPBACK" record -o disk/t.wb --pid="$program" 2>stderr && fail "it found room"
    expect_match stderr 'No space left'
    expect_running_natively "$program"
    end_endless
    cp disk/t.wb t.wb
    expect_good_trace part
    use_up_disk
    expect 125 "$WARPBACK" record -f -o disk/t.wb true
    expect_match stderr 'No space left'
    cmp t.wb disk/t.wb
    use_up_disk
    expect 2 "$WARPBACK" check --report=disk/report.html old.wb
    expect_match stderr 'No space left'
    expect 2 "$WARPBACK" run --traces=disk true
    expect_match stderr 'No space left'
    umount disk
}

mkdir disk
trap 'end_survivors; umount -ql disk || true; rm -rf "$scratch"' EXIT
mount -t tmpfs -o size=9m none disk 2>/dev/null || skip "cannot mount a tmpfs to fill"
expect_full_disk
truncate -s 12M image
{ mkfs.ext4 -q image && mount -o loop image disk; } || skip "cannot mount an ext4 image to fill"
expect_full_disk
