# Whatever names a command keeps doing so. The brackets hold what may be left off. A new command
# adds a word here; a word that is here may lose no spelling.
. "$(dirname "$0")/../debug_lib.sh"

compile programs/debug_steps.c
record debug_steps <<<abc

# Each line is a name, and then its other spellings.
cat >pinned <<'END'
g[oto]
cont[inue],c
r[un]
sta[rt]
step,s
next,n
fi[nish]
unt[il],u
ad[vance]
stepi,si
nexti,ni
reverse-c[ontinue],rc
reverse-step,rs
reverse-next,rn
reverse-f[inish]
reverse-stepi,rsi
reverse-nexti,rni
t[hread]
ch[eckpoint]
ro[llback]
b[reak]
tb[reak]
wa[tch]
rw[atch]
aw[atch]
cat[ch]
ig[nore]
cond[ition]
d[elete]
cl[ear]
disab[le],dis
e[nable]
pri[nt],p
x
disp[lay]
un[display]
pt[ype]
wh[atis]
ba[cktrace],bt,where
f[rame]
up
do[wn]
l[ist]
disas[semble]
info t[hreads]
info l[ocals]
info a[rgs]
info li[ne]
info r[egisters]
info b[reakpoints]
info sh[aredlibrary]
po[sition]
fa[ults]
io
ti[meline]
hi[story]
ac[cesses]
cal[ls]
o[rigin]
sl[ice]
pru[ne]
sb[reak]
info sl[ice]
se[t]
swi[tch]
su[ppress]
swa[p]
branche[s]
branch
dif[f]
sa[ve]
so[urce]
ec[ho]
h[elp]
q[uit],exit
END

# spellings PATTERN: prints it with each start of what is in the brackets.
spellings() {
    local stem=${1%%[*} rest=
    [[ $1 != *[* ]] || rest=${1#*[}
    rest=${rest%]}
    for ((n = 0; n <= ${#rest}; n++)); do echo "$stem${rest:0:n}"; done
}

while IFS=, read -ra patterns; do
    name=$(tr -d '[]' <<<"${patterns[0]}")
    echo "$name" >>names
    for pattern in "${patterns[@]}"; do
        spellings "$pattern"
    done | while read -r spelling; do
        printf 'echo %s is \\\nhelp %s\n' "$spelling" "$spelling" >>script
        echo "$spelling is $name" >>wanted
    done
done <pinned
for info in i in inf; do
    printf 'echo %s is \\\nhelp %s locals\n' $info $info >>script
    echo "$info is info locals" >>wanted
done
"$WARPBACK" debug debug_steps.wb <script 2>&1 |
    sed -nE 's/ is Usage: (info [a-z]+|[a-z-]+).*/ is \1/p; / is warpback:/p' >got
expect_same wanted got

expect 0 "$WARPBACK" debug --batch -ex help debug_steps.wb
sed -nE 's/^  (info [a-z]+|[a-z-]+) .*/\1/p' stdout | sort >commands
sort -o names names
expect_same names commands
