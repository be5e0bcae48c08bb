/* Traces that are built to act, with good checksums, and cannot.
 *
 * A player is a fork, so it has this process's bait: a shared page with a word to overwrite, the
 * name of a marker to make, and code that does both. Each attempt is first run on the processor, to
 * show that it would succeed. The commands then run in a fork too, where the bait still is. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "cli/cli.h"
#include "replayer/player.h"
#include "tests/unit/scratch.h"
#include "trace/encode.h"
#include "trace/writer.h"

enum { PAGE = 4096, BAIT = 0x10000000, WORD = BAIT + 0x100, MARKER = BAIT + 0x800 };
enum { CODE = BAIT + PAGE, STACK = CODE + 2 * PAGE };

static const char bait_code[] = "\xc6\x04\x25\x00\x01\x00\x10\x01" /* mov byte [WORD], 1 */
                                "\xbf\x00\x08\x00\x10"             /* mov edi, MARKER */
                                "\xb8\x53\x00\x00\x00\x0f\x05"     /* mkdir */
                                "\x0f\x0b";                        /* ud2 */
static const uint8_t ud2[] = {0x0f, 0x0b};
static uint8_t bait[PAGE];
static struct error err;

enum outcome {
    REPLAYS,  /* in the predictor */
    LOGGED,   /* the same, and its system call has an event */
    DIVERGES, /* replay refuses it */
    RARE,     /* the same, and some kernels or processors would refuse it too */
};

/* Each is one block. It starts with rbx at the bait's code, and rax and rdi as given. */
static const struct attempt {
    const char *about, *code;
    size_t size;
    unsigned instructions;
    enum outcome outcome;
    uint64_t rax, rdi;
} attempts[] = {
#define ATTEMPT(about, code, ...)                  \
    {                                              \
        about, code, sizeof(code) - 1, __VA_ARGS__ \
    }
    ATTEMPT("logged call", "\x0f\x05", 1, LOGGED, SYS_mkdir, MARKER),
    ATTEMPT("call that the filter allows", "\x0f\x05", 1, LOGGED, SYS_sysinfo, WORD),
    ATTEMPT("call with no event", "\x0f\x05", 1, DIVERGES, SYS_sysinfo, WORD),
    ATTEMPT("call within a block", "\x0f\x05\x90", 2, DIVERGES, SYS_sysinfo, WORD),
    ATTEMPT("call within an operand", "\xb9\x0f\x05\x0f\x0b\xeb\xfa", 3, DIVERGES, SYS_sysinfo,
            WORD),
    ATTEMPT("32-bit call", "\x89\xfb\xcd\x80", 2, RARE, 39, MARKER),
    ATTEMPT("direct jump", "\xe9\xfb\xef\xff\xff", 5, DIVERGES, 0, 0),
    ATTEMPT("indirect call", "\xff\xd3", 5, DIVERGES, 0, 0),
    ATTEMPT("return", "\x53\xc3", 6, DIVERGES, 0, 0),
    ATTEMPT("far return", "\x6a\x33\x53\x48\xcb", 7, DIVERGES, 0, 0),
    ATTEMPT("store", "\x48\x89\x1f", 1, REPLAYS, 0, WORD),
    ATTEMPT("absolute store", "\xa2\x00\x01\x00\x10\x00\x00\x00\x00", 1, REPLAYS, 1, 0),
    ATTEMPT("store by rip", "\x88\x05\xfa\xf0\xff\xff", 1, REPLAYS, 1, 0),
    ATTEMPT("store by gs", "\x65\x48\x89\x1f", 1, REPLAYS, 0, WORD),
    ATTEMPT("push", "\x48\x89\xfc\x53", 2, REPLAYS, 0, WORD + 8),
    ATTEMPT("string store", "\xaa", 1, REPLAYS, 1, WORD),
    ATTEMPT("locked bit far away", "\xf0\x48\x0f\xab\x07", 1, REPLAYS, 8ULL * WORD, 0),
    ATTEMPT("masked store", "\x66\x0f\x74\xc0\x66\x0f\xf7\xc0", 2, REPLAYS, 0, WORD),
    ATTEMPT("fxsave with no event", "\x0f\xae\x07", 1, DIVERGES, 0, WORD),
#undef ATTEMPT
};

static int lay_bait(void **state)
{
    if (mmap((void *)BAIT, STACK - BAIT, PROT_READ | PROT_WRITE | PROT_EXEC,
             MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
        return -1;
    memcpy(bait, bait_code, sizeof bait_code);
    memcpy(bait + (MARKER - BAIT), "marker", sizeof "marker");
    memcpy((void *)BAIT, bait, PAGE);
    return scratch_enter(state);
}

/* Lays it again. */
static bool bait_was_taken(void)
{
    bool taken = rmdir("marker") == 0 || memcmp((void *)BAIT, bait, PAGE) != 0;
    memcpy((void *)BAIT, bait, PAGE);
    return taken;
}

static void leave(int signal)
{
    _exit(signal);
}

static void run_natively(const struct attempt *a)
{
    pid_t child = fork();
    if (!child) {
        signal(SIGILL, leave);
        signal(SIGSEGV, leave);
        memcpy(mempcpy((void *)CODE, a->code, a->size), ud2, sizeof ud2);
        __asm__ volatile("mov %4, %%rsp; jmp *%3"
                         :
                         : "a"(a->rax), "D"(a->rdi), "b"(BAIT), "r"((uint64_t)CODE), "i"(STACK));
    }
    waitpid(child, NULL, 0);
}

static uint8_t *put_event(struct trace_encoder *encoder, uint8_t *at, enum trace_event_kind kind,
                          const void *bytes, uint32_t size)
{
    return mempcpy(trace_encode(encoder, at, &(struct trace_event){kind, .size = size}), bytes,
                   size);
}

static void put_page(struct trace_writer *w, uint64_t address, const void *bytes)
{
    trace_put_mapping(w, &(struct trace_mapping){.space = 1,
                                                 .address = address,
                                                 .size = PAGE,
                                                 .prot = PROT_READ | PROT_WRITE | PROT_EXEC,
                                                 .content = trace_put_blob(w, bytes, PAGE)});
}

/* Its memory has the bait too, for a branch to find; its blocks do not. */
static void write_trace(const struct attempt *a)
{
    uint8_t code[PAGE] = {0}, log[2 * sizeof(struct trace_regs)];
    struct trace_writer *w = trace_writer_create("t.wb", true, &err);
    trace_put_run(w, &(struct trace_run){.complete = true});
    trace_put_process(w, &(struct trace_process){.id = 1, .pid = 100});
    trace_put_space(w, &(struct trace_space){.id = 1, .process = 1});
    trace_put_thread(w, &(struct trace_thread){.id = 1, .process = 1, .tid = 100});
    put_page(w, BAIT, bait);
    put_page(w, STACK - PAGE, code);
    memcpy(mempcpy(code, a->code, a->size), ud2, sizeof ud2);
    put_page(w, CODE, code);
    trace_put_block(w, 1, &(struct trace_block){CODE, 0, a->size, 0, code});

    struct trace_regs regs = {
        .gpr = {[GPR_RAX] = a->rax, [GPR_RBX] = BAIT, [GPR_RSP] = STACK, [GPR_RDI] = a->rdi},
        .rip = CODE,
        .vectors = {.x87_control = 0x37f, .mxcsr = 0x1f80}};
    struct trace_syscall call = {.number = a->rax, .args = {a->rdi}};
    struct trace_encoder encoder = {0};
    uint8_t *end = put_event(&encoder, log, EVENT_KEYFRAME, &regs, sizeof regs);
    if (a->outcome == LOGGED)
        end = put_event(&encoder, end, EVENT_SYSCALL, &call, sizeof call);
    trace_put_chunk(w, &(struct trace_segment){1, 0, 1, 1, 0, a->instructions, 0, 0}, log,
                    end - log);
    assert_int_equal(trace_writer_close(w, &err), 0);
}

/* Returns the exit status, and leaves both streams in `said`. */
static char said[4096];

static int run(const struct command *command, char **argv)
{
    int argc = 0, status;
    while (argv[argc])
        argc++;
    fflush(stdout);
    int out = open("out", O_RDWR | O_CREAT | O_TRUNC, 0600);
    pid_t child = fork();
    if (!child) {
        dup2(out, STDOUT_FILENO);
        dup2(out, STDERR_FILENO);
        status = command->run(argc, argv);
        fflush(stdout);
        _exit(status);
    }
    waitpid(child, &status, 0);
    memset(said, 0, sizeof said);
    assert_true(pread(out, said, sizeof said - 1, 0) >= 0);
    close(out);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

#define EXPECT(a, wanted, name, ...)                                                 \
    do {                                                                             \
        int got = run(&name##_command, (char *[]){#name, __VA_ARGS__, NULL});        \
        if (bait_was_taken())                                                        \
            fail_msg("%s: the %s took the bait", #name, (a)->about);                 \
        if (got != (wanted))                                                         \
            fail_msg("%s: the %s gave status %d: %s", #name, (a)->about, got, said); \
    } while (0)

TEST(no_command_lets_a_trace_act)
{
    for (const struct attempt *a = attempts; a < attempts + COUNT_OF(attempts); a++) {
        run_natively(a);
        if (!bait_was_taken() && a->outcome != RARE)
            fail_msg("the %s does nothing on the processor", a->about);
        write_trace(a);
        bool diverges = a->outcome >= DIVERGES;
        EXPECT(a, diverges ? 2 : 0, replay, "t.wb");
        assert_contains(said, diverges ? "replay diverged" : "");
        EXPECT(a, diverges ? 2 : 0, check, "t.wb"); /* on the GPU under scripts/test-gpu */
        assert_null(strstr(said, "took over"));
        EXPECT(a, diverges, debug, "--batch", "-ex", "goto end", "t.wb");
        /* A branch runs the code that is in memory, with the recorder's translator. */
        EXPECT(a, 0, debug, "--batch", "-ex", "set limit 1000", "-ex", "set var $r15 = 1", "-ex",
               "continue", "t.wb");
        assert_contains(said, "Branch 1 starts");
    }
}

/* As code would that had broken out of the translator. */
static int try_calls(void *context __attribute__((unused)), struct error *why)
{
    static const long calls[] = {SYS_mkdir, SYS_creat, SYS_open, SYS_unlink, SYS_execve, SYS_chdir};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (syscall(calls[i], MARKER, O_CREAT, 0) != -1 || errno != EPERM)
            return error_set(why, "system call %ld was not refused", calls[i]);
    if (syscall(SYS_fork) != -1 || syscall(SYS_socketpair, 1, 1, 0, WORD) != -1)
        return error_set(why, "it made a process or a socket");
    for (int fd = 1; fd < 64; fd++)
        if (write(fd, "", 0) != -1)
            return error_set(why, "it has descriptor %d", fd);
    return 0;
}

TEST(the_filter_stops_what_the_translator_would_miss)
{
    write_trace(attempts);
    struct trace *trace = trace_open("t.wb", &err);
    struct player *player = player_open(trace, NULL, 0, &err);
    if (player_work(player, try_calls, NULL, NULL, &err))
        fail_msg("%s", err.text);
    assert_false(bait_was_taken());
    player_close(player);
    trace_close(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_command_lets_a_trace_act),
        cmocka_unit_test(the_filter_stops_what_the_translator_would_miss),
    };
    return cmocka_run_group_tests(tests, lay_bait, scratch_leave);
}
