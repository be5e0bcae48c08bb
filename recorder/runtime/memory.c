/* Keeping the predictor true: patches for loads, and what system calls read and write.
 *
 * The program's memory is read once, into a private copy, and both the predictor and the log are
 * filled from that. So they agree however other threads race, and a fault changes neither. */
#include <linux/mman.h>

#define XXH_INLINE_ALL
#define XXH_VECTOR 0 /* scalar */
#include <xxhash.h>

#include "recorder/runtime/runtime.h"

enum {
    LINE = 64,
    PAGE = 4096,
    MOST_AHEAD = 2048,
    BUSY_BYTES = 512 << 10, /* of patches, after which huge pages repay their zeroing */
    BUSY_INSNS = 20000000,
};

typedef uint64_t unaligned64 __attribute__((aligned(1), may_alias));
typedef uint32_t unaligned32 __attribute__((aligned(1), may_alias));
typedef uint16_t unaligned16 __attribute__((aligned(1), may_alias));

static void advise_predictor(const struct rt_thread *t, int advice)
{
    rt_kernel(__NR_madvise, (uint64_t)t->predictor - X86_GS_SKEW, X86_PREDICTOR_BYTES, advice, 0,
              0);
}

void rt_empty_predictor(struct rt_thread *t)
{
    /* The program's mlockall would make the advice fail. */
    uint64_t start = (uint64_t)t->predictor - X86_GS_SKEW;
    rt_kernel(__NR_munlock, start, X86_PREDICTOR_BYTES, 0, 0, 0);
    advise_predictor(t, MADV_DONTNEED);
    advise_predictor(t, MADV_NOHUGEPAGE);
    t->huge_pages = false;
}

/* What a segment touches first is small and scattered, like its stack, and so keeps small pages. */
static void note_busy(struct rt_thread *t, uint64_t bytes)
{
    t->segment_patched += bytes;
    if (!t->huge_pages &&
        (t->segment_patched > BUSY_BYTES || t->count - t->segment_first > BUSY_INSNS)) {
        t->huge_pages = true;
        advise_predictor(t, MADV_HUGEPAGE);
    }
}

/* Logs the words of `fresh` from the first that differs from the predictor to the last. */
static void patch(struct rt_thread *t, uint64_t address, const uint64_t *fresh, size_t words)
{
    uint64_t *twin = (uint64_t *)rt_twin(t, address);
    size_t first = 0;
    while (words && twin[words - 1] == fresh[words - 1])
        words--;
    if (!words)
        return;
    /* A patch that starts past 4 GiB would miss the tail. */
    while (twin[first] == fresh[first] && (uint32_t)(address + 8 * first + 8))
        first++;
    uint32_t size = 8 * (words - first);
    unaligned64 *out = (unaligned64 *)log_begin(
        t,
        (struct trace_event){
            .kind = EVENT_PATCH, .time = rt_now(), .address = address + 8 * first, .size = size});
    for (size_t i = first; i < words; i++)
        *out++ = twin[i] = fresh[i];
    log_end(t, (uint8_t *)out);
    note_busy(t, size);
}

/* A miss where an earlier one ended is taken for a scan, and each such reads twice as far. */
static uint64_t read_ahead(struct rt_thread *t, uint64_t start, uint64_t end)
{
    enum { STREAMS = sizeof t->streams / sizeof t->streams[0] };
    unsigned i = 0;
    while (i < STREAMS && (t->streams[i].next < start || t->streams[i].next >= end))
        i++;
    if (i == STREAMS) {
        i = t->oldest_stream++ % STREAMS;
        t->streams[i].size = LINE;
    } else {
        uint64_t page_end = (end + PAGE - 1) & -(uint64_t)PAGE;
        uint64_t wanted = end - LINE + t->streams[i].size;
        end = wanted < page_end ? wanted : page_end;
        if (t->streams[i].size < MOST_AHEAD)
            t->streams[i].size *= 2;
    }
    return t->streams[i].next = end;
}

/* Words are copied one at a time, but the operand itself may be one indivisible load. */
static void reread_operand(uint8_t *to, uint64_t address, unsigned size)
{
    if (size == 16 && address % 16 == 0) {
        uint64_t kept[2];
        __asm__ volatile(
            "movups %%xmm0, %0; movaps (%2), %%xmm0; movups %%xmm0, (%1); movups %0, %%xmm0"
            : "=m"(kept)
            : "r"(to), "r"(address)
            : "memory");
    } else if (address % 8 + size > 8) {
        if (size == 8)
            *(unaligned64 *)to = *(volatile unaligned64 *)address;
        else if (size == 4)
            *(unaligned32 *)to = *(volatile unaligned32 *)address;
        else if (size == 2)
            *(unaligned16 *)to = *(volatile unaligned16 *)address;
    }
}

void rt_miss(struct rt_thread *t, const struct x86_site *site)
{
    uint64_t address = x86_site_address(site, t->cpu.host);
    uint64_t start = address & -(uint64_t)LINE;
    uint64_t end = read_ahead(t, start, (address + site->size + LINE - 1) & -(uint64_t)LINE);
    uint64_t fresh[(MOST_AHEAD + 4 * LINE) / 8];
    size_t words = (end - start) / 8;
    rt_accessing(t, true);
    for (size_t i = 0; i < words; i++)
        fresh[i] = ((volatile uint64_t *)start)[i];
    reread_operand((uint8_t *)fresh + (address - start), address, site->size);
    rt_accessing(t, false);
    patch(t, start, fresh, words);
}

bool guest_peek(void *to, uint64_t address, uint64_t size)
{
    return rt_copy(to, address, size);
}

/* How much of a range lies before the next multiple of `unit`. */
static uint64_t piece_of(uint64_t address, uint64_t size, uint64_t unit)
{
    uint64_t room = unit - address % unit;
    return size < room ? size : room;
}

/* How much of a range one event takes. A path or a structure stays whole wherever it lies, since a
 * branch goes by its hash; but twins wrap round. */
static uint64_t event_part(uint64_t address, uint64_t size)
{
    return piece_of(0, piece_of(address, size, UINT64_C(1) << 32), TRACE_EVENT_BYTES);
}

static bool refresh(struct rt_thread *t, uint64_t address, uint64_t size)
{
    enum { STRETCH = 512 }; /* short enough that one changed byte does not log a page */
    uint64_t fresh[PAGE / 8];
    uint64_t end = (address + size + 7) & -8ULL;
    for (address &= -8ULL; address < end; address += size) {
        size = piece_of(address, end - address, PAGE);
        if (!rt_copy(fresh, address, size))
            return false;
        for (uint64_t at = 0; at < size; at += STRETCH)
            patch(t, address + at, fresh + at / 8, piece_of(0, size - at, STRETCH) / 8);
    }
    return true;
}

/* Further from the stack's top, the pages between might not be stack. */
void log_stack(struct rt_thread *t)
{
    enum { DEEPEST = 256 << 10 };
    uint64_t fresh[PAGE / 8], sp = *x86_context_gpr(&t->cpu, GPR_RSP);
    if (t->stack_top - sp > DEEPEST)
        return;
    for (uint64_t page = (sp - RED_ZONE_BYTES) & -(uint64_t)PAGE; page < t->stack_top;
         page += PAGE) {
        if (!rt_copy(fresh, page, PAGE))
            continue;
        log_event(t, (struct trace_event){.kind = EVENT_PATCH,
                                          .time = rt_now(),
                                          .address = page,
                                          .size = PAGE,
                                          .bytes = (uint8_t *)fresh});
        __builtin_memcpy(rt_twin(t, page), fresh, PAGE);
    }
}

static void log_read(enum trace_event_kind kind, uint64_t address, uint64_t size)
{
    struct rt_thread *t = rt_self();
    for (uint64_t piece; size; address += piece, size -= piece) {
        piece = event_part(address, size);
        if (!refresh(t, address, piece))
            return;
        log_event(t, (struct trace_event){.kind = kind,
                                          .address = address,
                                          .size = piece,
                                          .value = XXH64(rt_twin(t, address), piece, 0)});
    }
}

void log_input(uint64_t address, uint64_t size)
{
    log_read(EVENT_INPUT, address, size);
}

void log_sent(uint64_t address, uint64_t size)
{
    log_read(EVENT_SENT, address, size);
}

void log_written(struct rt_thread *t, enum trace_event_kind kind, uint64_t address, uint64_t size)
{
    for (uint64_t piece; size; address += piece, size -= piece) {
        piece = event_part(address, size);
        if (log_buffer(t)->size + TRACE_EVENT_HEAD_BYTES + piece > RT_BUFFER_BYTES)
            log_next_buffer(t, false);
        struct trace_encoder before = t->encoder;
        uint8_t *bytes =
            log_begin(t, (struct trace_event){.kind = kind, .address = address, .size = piece});
        if (!rt_copy(bytes, address, piece)) {
            t->encoder = before;
            return;
        }
        __builtin_memcpy(rt_twin(t, address), bytes, piece);
        log_end(t, bytes + piece);
    }
}

void log_output(uint64_t address, uint64_t size)
{
    log_written(rt_self(), EVENT_WRITE, address, size);
}
