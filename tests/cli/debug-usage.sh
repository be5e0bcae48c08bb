# Options, scripts, exit statuses, help, and faults as places to go.
. "$(dirname "$0")/../debug_lib.sh"

compile cases/faults/data-race_counter.c
record data-race_counter
mv data-race_counter.wb t.wb

expect 2 "$WARPBACK" debug
expect 2 "$WARPBACK" debug --batch missing.wb
expect_match stderr 'missing.wb'

# Later commands still run after one fails; only --batch turns that into a status.
expect 1 "$WARPBACK" debug --batch -ex nonsense -ex position t.wb
expect_match stdout '^1:0$'
expect 0 "$WARPBACK" debug -ex nonsense t.wb <<<position
expect_match stdout '^1:0$'
expect 0 "$WARPBACK" debug --batch -ex quit -ex nonsense t.wb

printf '\xef\xbb\xbf# a comment\r\n\r\n  GOTO 1:7 \r\nsi\r\n\r\nposition\r\nnonsense\r\nquit' >script
expect 1 "$WARPBACK" debug --batch -x script -ex 'rsi 3' -ex position t.wb
[[ $(grep '^1:' stdout | paste -sd ' ') == '1:8 1:5' ]] || fail "$(<stdout)"
expect_match stderr '^warpback: script:7: Undefined command: "nonsense"'
expect 1 "$WARPBACK" debug --batch -x missing t.wb
expect_match stderr 'cannot read missing: No such file'

# `source` runs the same files. A failure ends every file that is open, and is told once.
printf 'display 40 + 2\r\nsource  my script \r\necho never\r\n' >outer
mv script 'my script'
expect 1 "$WARPBACK" debug --batch -ex 'source outer' -ex position t.wb
[[ $(grep -c '^1: 40 + 2 = 42$' stdout) == 3 && $(tail -n 1 stdout) == 1:8 ]] || fail "$(<stdout)"
[[ $(<stderr) == 'warpback: my script:7: Undefined command: "nonsense".  Try "help"' ]] || fail "$(<stderr)"
printf 'stepi\nsource self\nsource self' >self
printf 'display 7\nstepi\n' >shows
printf 'echo bye\\n\nquit\n' >quits
printf 'help\n' | iconv -t UTF-16 >wide
expect 1 "$WARPBACK" debug --batch -x self -ex position t.wb
[[ $(<stderr) == 'warpback: self:2: files of commands nest more than 32 deep' ]] || fail "$(<stderr)"
expect_match stdout '^1:32$'
expect 0 "$WARPBACK" debug --batch -ex 'source shows' t.wb
[[ $(grep -c '^1: 7 = 7$' stdout) == 2 ]] || fail "$(<stdout)"
transcript t.wb <<'END'
> source
warpback: source takes the name of a file of commands
> source .
warpback: cannot read .: Is a directory
> source wide
warpback: wide:1: the line has a zero byte; save the file as UTF-8
> source quits
bye
> position
END

expect 0 "$WARPBACK" debug --batch -ex 'set pagination off' -ex 'set confirm off' t.wb
expect 1 "$WARPBACK" debug --batch -ex 'set pagination on' t.wb

expect 0 "$WARPBACK" debug --batch -ex "echo  \\ a = \\ " -ex echo -ex 'echo "b"\t\1011\x42\\\q\n' t.wb
printf ' a = "b"\tA1B\\q\n' >wanted
expect_same wanted stdout

expect 1 "$WARPBACK" debug --batch -ex 'break data-race_counter.c:' t.wb
expect_match stderr 'lacks a function or a line'

for place in 0:0 0:end 99:end; do
    expect 1 "$WARPBACK" debug --batch -ex "goto $place" t.wb
    expect_match stderr 'no thread'
done

# The loader's entry has neither lines nor a caller.
expect 1 "$WARPBACK" debug --batch -ex next t.wb
expect_match stderr '"start" goes to main'
expect 0 "$WARPBACK" debug --batch -ex reverse-next t.wb
expect_match stdout '^No more reverse-execution history'

transcript t.wb <<'END'
> goto 9:0
warpback: there is no thread 9: the trace has 3
> goto 1:99999999999
warpback: thread 1 ends at 1:N
> goto 1:-1
warpback: goto takes a position like 2:N, start, end, fault N [SITE] or io N
> goto fault 9
warpback: there is no fault 9: the trace has 1
> goto fault 1 3
warpback: there is no site 3: fault 1 has 2
> stepi many
warpback: "many" is not a number from 0 to 2^64 - 1
> frame 7
warpback: No frame at level 7
> reverse
warpback: Ambiguous command "reverse": reverse-continue, reverse-step, reverse-next, reverse-finish, reverse-stepi, reverse-nexti
> position 3
warpback: "position" takes no arguments
> break nowhere
warpback: Function "nowhere" not defined
> help bt
Usage: backtrace [full] [N|-N]
Print the stack, or its innermost or outermost N frames; with full, their locals too.
Also spelt: bt where
> position
1:N
END

# Each site of the fault is where the report says.
expect 1 "$WARPBACK" check --format=json t.wb
mv stdout report.json
for site in 1 2; do
    expect 0 "$WARPBACK" debug --batch -ex faults -ex "goto fault 1 $site" -ex position -ex bt \
        -ex 'info threads' -ex timeline -ex 'thread 1' -ex 'bt' t.wb
    position=$(jq -r ".faults[0].sites[$site - 1].position" report.json)
    expect_match stdout '^Fault 1: data-race'
    expect_match stdout "^ +${position%:*} \|[ .=1]*@[ .=1]*\|\$"
    expect_match stdout '^ +[23] \|[ .=]*1[ .=]*\|$'
    expect_match stdout "^$position\$"
    expect_match stdout "^\\* ${position%:*} +[0-9]+ +$position "
    expect_match stdout "^#0 .*$(jq -r ".faults[0].sites[$site - 1].stack[0] | \"\(.function) .*:\(.line)\"" report.json)\$"
    expect_match stdout '^#[0-9]+ .* main \('
done

# The manual has each command's help, and some page of the reference names it.
manual=$(dirname "$WARPBACK")/man/warpback-debug.1
expect 0 "$WARPBACK" debug --batch -ex help t.wb
sed -nE 's/^  (info [a-z]+|[a-z-]+) .*/\1/p' stdout >commands
expect_match commands '^info threads$'
cat "$TOP"/docs/*.md >reference
while read -r command; do
    expect_match "$manual" "^\.It Ic $command( No |\$)"
    expect_match reference "\`${command}[\` /[]"
done <commands
expect_match "$manual" 'Run to the next line, over calls\.$'
! command -v mandoc >/dev/null || expect 0 mandoc -Tlint -Wwarning "$manual"

cp "$TOP/tests/programs/debug_family.c" .
gcc -g -o debug_family debug_family.c
record debug_family 7
expect 0 "$WARPBACK" debug --batch -ex start debug_family.wb
[[ ! -s stderr ]] || fail "$(<stderr)"
touch -d tomorrow debug_family.c
expect 0 "$WARPBACK" debug --batch -ex start debug_family.wb
expect_match stderr 'debug_family.c has changed since the recording'
