/* Native replay, for the rest of the program. Replay executes code from a file, so a player is
 * a confined child process; its crash is an error like any other, after which every call fails.
 *
 * A player holds any number of cursors. A cursor moves forward through one segment, at about
 * the program's own speed. Calls block and cost a few microseconds; one thread at a time may use
 * a player, and several players run side by side. Divergence from the recording is an error. */
#ifndef REPLAYER_PLAYER_H
#define REPLAYER_PLAYER_H

#include "trace/reader.h"
#include "x86/decode.h"

struct player;

/* `shared` is MAP_SHARED memory that the caller will name in player_cut and player_output, or
 * NULL. It forks, so call it before CUDA starts. The child ends when its parent does. */
struct player *player_open(const struct trace *trace, void *shared, size_t shared_size,
                           struct error *err);
void player_close(struct player *player);
/* Ending takes as long as its memory is large. This begins it, so that many can end at once; then
 * only player_close may follow. Both take NULL. */
void player_dismiss(struct player *player);

/* Calls a function in the child, which sees memory as it was when the player opened. It may use
 * replayer/native.h, and hands its results back through shared memory. Meanwhile `watch` is called
 * here, with the same context, many times a second; its failure ends the child. */
typedef int player_task(void *context, struct error *err);
int player_work(struct player *player, player_task *work, player_task *watch, void *context,
                struct error *err);

enum player_mode {
    PLAYER_PLAIN,   /* run, output */
    PLAYER_INSPECT, /* run, read, watch, collect, remember, measure, summarize */
    PLAYER_CUT,     /* cut; run, to the start of a block */
};

/* A new cursor at the start of `segment`, which is one of the trace's own; or -1. It costs as
 * much memory as the thread touches in the segment. */
int player_start(struct player *player, const struct trace_segment *segment, enum player_mode mode,
                 struct error *err);
/* A second cursor at the same place as a PLAYER_INSPECT one that has no watches, with its marks.
 * It fails, and does no harm, if there is so much memory that replaying again would be quicker. */
int player_copy(struct player *player, int cursor, struct error *err);
void player_drop(struct player *player, int cursor);

/* A cursor's place: before the instruction at `count`, with the patches for it applied and any
 * signal handler entered, but before a system call there has had any effect. */
struct player_stop {
    uint64_t count;
    uint64_t earliest; /* it can go back to this count; see player_remember */
    uint64_t time;     /* the thread's latest logged time */
    bool watched;      /* it stopped early, because the next instruction touches watched memory */
    struct trace_regs regs; /* after `watched`, status flags that no code reads may be wrong */
    uint32_t access_count;  /* of the next instruction, with a system call's buffers */
    struct x86_access accesses[X86_MAX_ACCESSES];
    uint8_t insn_size; /* 0 if the trace does not hold the next instruction */
    uint8_t insn[15];
};

/* Runs until `count`, the segment's end or a watch, whichever is first. It does not stop twice
 * for a watch on the same instruction. */
int player_run(struct player *player, int cursor, uint64_t count, struct player_stop *stop,
               struct error *err);

/* What the cursor's thread did to a predictor byte since the segment began. A load of
 * what it expected leaves no mark. */
enum {
    MARK_LOADED = 1, /* a patch showed it, or a system call read it; it may also be set with... */
    MARK_STORED = 2, /* ...stored it, or the kernel did so for it */
};

/* Reads the predictor, and a mark for each byte. A marked byte holds what the thread last saw
 * or stored there, or at any address a multiple of 4 GiB away. An unmarked one means nothing. */
int player_read(struct player *player, int cursor, uint64_t address, size_t size, void *bytes,
                uint8_t *marks, struct error *err);

/* Lets player_run, with no watches set, take the cursor back as far as here. That lasts while it
 * goes into new ground only by short moves, which are then some hundred times slower. */
int player_remember(struct player *player, int cursor, struct error *err);
enum { PLAYER_REMEMBERED_MOVE = 1 << 15 }; /* instructions */

/* How many pages of memory the cursor holds, or -1. It takes about a millisecond. */
int player_measure(struct player *player, int cursor, struct error *err);

enum { PLAYER_MAX_SPANS = 1 << 15, PLAYER_KEPT_BYTES = 16 << 20 };

/* In increasing order. If there were too many, near ones have been joined. */
struct player_spans {
    uint64_t count;
    bool are_joined;
    struct player_span {
        uint64_t first, last;
    } at[PLAYER_MAX_SPANS];
};

struct player_summary {
    bool made_unknown_call;            /* one with SYSCALL_UNKNOWN */
    struct player_spans known, stored; /* predictor bytes with any mark; with MARK_STORED */
    struct player_spans code;          /* the addresses of the blocks that it may have entered */
    /* The bytes of each stored span up to a length, in order; then its marks, if spans are joined.
     * The caller says how much of `kept` they may take. */
    uint64_t room, longest_kept;
    uint8_t kept[PLAYER_KEPT_BYTES];
};

/* How much of `kept` a span takes. */
static inline uint64_t player_kept_size(struct player_span span, uint64_t longest, bool are_joined)
{
    return span.last - span.first < longest ? (span.last - span.first + 1) << are_joined : 0;
}

/* `summary` lies in the shared memory. */
int player_summarize(struct player *player, int cursor, struct player_summary *summary,
                     struct error *err);

/* Makes player_run stop before instructions and system calls that read or write, as asked, any
 * byte of the range, by its full address. Watches add up; a size of 0 removes them all.
 * With neither flag, player_collect gives the data that system calls send, from anywhere. */
int player_watch(struct player *player, int cursor, uint64_t address, uint64_t size, bool reads,
                 bool writes, struct error *err);

/* The same for instructions that start in the range. Only player_collect heeds it. */
int player_watch_code(struct player *player, int cursor, uint64_t address, uint64_t size,
                      struct error *err);

/* How much a call put in its buffer, and where that left the cursor. */
struct player_fill {
    size_t size;
    uint32_t items; /* intervals, pieces of output, or touches */
    bool done;      /* the segment is at its end, or player_collect at its goal */
    uint64_t count, time;
};

/* When to end an interval: at the first block boundary after either is reached. */
struct player_cut_limits {
    uint32_t instructions;
    uint32_t lines; /* at most INTERVAL_MAX_LINES / 2 */
    bool streams;   /* this processor will not read the lines, so they bypass its caches */
};

/* Fills a parcel (replayer/interval.h). `parcel` lies in the shared memory, is 64-byte aligned
 * and has room for at least INTERVAL_MAX_BYTES; it is full when less than that is left. */
int player_cut(struct player *player, int cursor, struct player_cut_limits limits, void *parcel,
               size_t capacity, struct player_fill *fill, struct error *err);

/* Followed by `size` recomputed bytes, padded to a multiple of 8. A size of 0 stands for bytes
 * that the kernel copied there from another file, and the program never held. */
struct player_piece {
    uint64_t time; /* when the system call began */
    uint32_t stream, size;
};

/* Runs on for a while, and fills a buffer in the shared memory, of 1 MiB or more, with pieces of
 * what the thread wrote to standard output and error. */
int player_output(struct player *player, int cursor, void *buffer, size_t capacity,
                  struct player_fill *fill, struct error *err);

enum player_touch_kind { PLAYER_EXECUTED, PLAYER_READ, PLAYER_WROTE };

/* Something that met a watch. With `has_bytes`, followed by the `size` bytes that were read or
 * written, padded to a multiple of 8. An instruction whose results are logged reads unknown bytes.
 */
struct player_touch {
    uint64_t count, pc, sp; /* just before the instruction */
    uint64_t address;
    uint32_t size;
    uint8_t kind;
    bool has_bytes;
    bool precedes; /* the kernel wrote it before the instruction at `count`, as for a signal */
};

/* Runs towards `count` without stopping at watches, and fills a buffer in the shared memory, of
 * 1 MiB or more, with the touches that meet them. With `first_only` it returns after the first
 * instruction that has any, or before it if that only meets a code watch. Unless `done` is set it
 * may have stopped within an instruction: collect again, or drop the cursor. It leaves status
 * flags that no code reads undefined, until player_run has covered PLAYER_EXACT_INSNS. */
int player_collect(struct player *player, int cursor, uint64_t count, bool first_only, void *buffer,
                   size_t capacity, struct player_fill *fill, struct error *err);

enum { PLAYER_EXACT_INSNS = 256 }; /* stepped before a stop, by when some has set each flag */

#endif
