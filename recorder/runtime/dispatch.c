/* A thread's start, its exits from translated code, and its requests to the supervisor. */
#include <asm/prctl.h>
#include <linux/futex.h>
#include <linux/mman.h>

#include "recorder/runtime/runtime.h"

enum {
    HEARTBEAT_INSNS = 20000,
    SPIN_TICKS = 100000, /* an answer usually takes less than sleeping and waking would */
    PAGE = 4096,
};

void rt_ring(struct rt_thread *t)
{
    struct rt_arena *arena = t->arena;
    size_t index = t->slot - arena->slots;
    __atomic_fetch_or(&arena->calling[index / 64], 1ULL << index % 64, __ATOMIC_SEQ_CST);
    __atomic_fetch_add(&arena->doorbell, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&arena->clerk_asleep, __ATOMIC_SEQ_CST))
        rt_kernel(__NR_futex, (uint64_t)&arena->doorbell, FUTEX_WAKE, 1, 0, 0);
}

uint64_t rt_request(struct rt_thread *t, enum rt_request_kind kind, uint64_t argument)
{
    t->argument = argument;
    __atomic_store_n(&t->request, kind, __ATOMIC_RELEASE);
    rt_ring(t);
    uint64_t start = rt_now();
    while (__atomic_load_n(&t->request, __ATOMIC_ACQUIRE)) {
        __builtin_ia32_pause();
        if (!__atomic_load_n(&t->arena->clerk_asleep, __ATOMIC_RELAXED) &&
            rt_now() - start < SPIN_TICKS)
            continue;
        __atomic_store_n(&t->asleep, 1, __ATOMIC_SEQ_CST);
        rt_kernel(__NR_futex, (uint64_t)&t->request, FUTEX_WAIT, kind, 0, 0);
        t->asleep = 0;
    }
    return t->answer;
}

void rt_refuse(struct rt_thread *t, enum rt_refusal why)
{
    log_commit(t);
    for (;;)
        rt_request(t, REQUEST_REFUSE, why);
}

static _Noreturn void resume_settled(struct rt_thread *t, const void *at)
{
    t->cpu.host[X86_BUDGET] = t->limit - t->count;
    t->cpu.resume = at;
    rt_enter();
}

void rt_dispatch(struct rt_thread *t)
{
    log_commit(t);
    rt_gate_leave(t);
    for (uint32_t pending; (pending = __atomic_load_n(&t->pending, __ATOMIC_RELAXED));) {
        if (pending == PENDING_SIGNAL)
            rt_trap();
        t->parked = true;
        rt_kernel(__NR_futex, (uint64_t)&t->pending, FUTEX_WAIT, PENDING_PARK, 0, 0);
        t->parked = false;
    }
    const uint32_t *table = (const uint32_t *)t->arena->cache;
    t->cpu.target = t->pc;
    t->cpu.flags = t->cpu.host_flags;
    resume_settled(t, t->cpu.cache + table[t->pc % X86_TABLE_SLOTS]);
}

/* A real fault, so that the kernel treats a blocked or ignored signal as it would have. */
static _Noreturn void provoke_fault(const struct rt_thread *t)
{
    enum { SIGNAL_ILLEGAL = 4 };
    for (;;) {
        if (t->fault.signal == SIGNAL_ILLEGAL)
            __asm__ volatile("ud2");
        __asm__ volatile("hlt");
    }
}

static _Noreturn void enter_block(struct rt_thread *t, enum rt_request_kind kind)
{
    log_commit(t);
    uint64_t entry = rt_request(t, kind, 0);
    if (!entry)
        provoke_fault(t);
    resume_settled(t, t->arena->cache + entry);
}

static bool map_predictor(struct rt_thread *shared)
{
    uint64_t hint = RT_PREDICTOR_HINT(shared->slot - shared->arena->slots);
    uint64_t size = PAGE + X86_PREDICTOR_BYTES;
    int64_t base = rt_map(hint - PAGE, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
    if (base < 0 ||
        rt_kernel(__NR_mremap, (uint64_t)shared, 0, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, base) < 0)
        return false;
    rt_kernel(__NR_madvise, base, size, MADV_DONTFORK, 0, 0);
    rt_kernel(__NR_madvise, base, size, MADV_DONTDUMP, 0, 0);
    shared->predictor = (uint8_t *)base - X86_CONTEXT_AT;
    return true;
}

static void set_limit(struct rt_thread *t)
{
    t->limit = t->count + (t->chaos.on ? chaos_budget(t, HEARTBEAT_INSNS) : HEARTBEAT_INSNS);
    if (t->steering.on)
        steering_limit(t);
}

void rt_start(struct rt_thread *shared)
{
    if (shared->predictor)
        rt_empty_predictor(shared);
    else if (!map_predictor(shared))
        rt_refuse(shared, REFUSE_NO_MEMORY);
    rt_kernel(__NR_arch_prctl, ARCH_SET_GS, (uint64_t)shared->predictor, 0, 0, 0);
    struct rt_thread *t = (struct rt_thread *)(shared->predictor + X86_CONTEXT_AT);
    t->cpu.self = t;
    t->cpu.stack = (uint64_t)t->slot->stack + sizeof t->slot->stack;
    t->cpu.exit = rt_exit_routine;
    x86_context_use_cache(&t->cpu, t->arena->cache);
    set_limit(t);
    if (t->steering.began)
        steering_load_vectors(t);
    else
        t->stack_top = *x86_context_gpr(&t->cpu, GPR_RSP);
    log_keyframe(t);
    if (t->set_tid)
        log_written(t, EVENT_WRITE, t->set_tid, 4);
    chaos_point(t, CHAOS_START);
    if (t->steering.on)
        steering_start(t);
    rt_dispatch(t);
}

/* The frame ends with the extended state, whose size the kernel leaves in its first part. */
static void log_signal_frame(struct rt_thread *t)
{
    enum { FPSTATE_POINTER_AT = 232, EXTENDED_SIZE_AT = 468 };
    uint64_t frame = t->cpu.host[GPR_RSP], fpstate = 0;
    uint32_t size = 0;
    if (rt_copy(&fpstate, frame + FPSTATE_POINTER_AT, 8) &&
        rt_copy(&size, fpstate + EXTENDED_SIZE_AT, 4) &&
        fpstate + size - frame <= TRACE_EVENT_BYTES)
        log_written(t, EVENT_WRITE, frame, fpstate + size - frame);
}

/* The supervisor has put the handler's registers in the context. */
void rt_signal_entered(void)
{
    struct rt_thread *t = rt_self();
    rt_release_stripe(t);
    t->accessing = t->in_syscall = false;
    t->fault.signal = 0;
    if (t->signal.ended_syscall)
        rt_syscall_ended(t, t->cpu.home[GPR_R11]);
    if (t->signal.number) {
        log_event(t, (struct trace_event){.kind = EVENT_SIGNAL,
                                          .time = rt_now(),
                                          .address = t->signal.address,
                                          .value = t->signal.number});
        log_signal_frame(t);
    }
    log_state(t);
    rt_dispatch(t);
}

static void settle(struct rt_thread *t, const struct x86_site *site)
{
    x86_context_settle(&t->cpu, &site->point);
    t->pc = site->reason == EXIT_LOOKUP ? t->cpu.target : site->point.pc;
}

static void renew_budget(struct rt_thread *t, const struct x86_site *site)
{
    settle(t, site); /* at the start of a block, this takes nothing from the code that resumes */
    chaos_point(t, CHAOS_BLOCK);
    log_heartbeat(t);
    if (t->steering.on)
        steering_tick(t);
    set_limit(t);
    if (__atomic_load_n(&t->pending, __ATOMIC_RELAXED))
        rt_dispatch(t);
    t->cpu.host[X86_BUDGET] = t->limit - t->count - site->point.behind;
}

void rt_exited(struct rt_thread *t)
{
    const struct x86_site *site = t->cpu.site;
    t->count = t->limit - t->cpu.host[X86_BUDGET] - site->point.behind;
    t->cpu.resume = site + 1;
    switch (site->reason) {
    case EXIT_MISS:
        rt_miss(t, site);
        chaos_point(t, CHAOS_MISS);
        return;
    case EXIT_ATOMIC:
        chaos_point(t, CHAOS_ATOMIC);
        if (t->steering.on)
            steering_atomic(t, x86_site_address(site, t->cpu.host), site->size);
        rt_atomic(t, site);
        chaos_point(t, CHAOS_ATOMIC);
        return;
    case EXIT_BUDGET:
        renew_budget(t, site);
        return;
    case EXIT_HOOK:
        settle(t, site);
        rt_hook(t, site->op);
        t->cpu.host[X86_BUDGET] = t->limit - t->count - site->point.behind;
        return;
    case EXIT_RESULT:
        rt_result(t, site);
        break;
    case EXIT_EMULATE:
        rt_emulate(t, site);
        break;
    case EXIT_SYSCALL:
        settle(t, site);
        chaos_point(t, CHAOS_SYSCALL);
        rt_syscall(t, site->point.length);
        chaos_point(t, CHAOS_SYSCALL);
        if (__atomic_load_n(&t->pending, __ATOMIC_RELAXED))
            rt_dispatch(t);
        break;
    case EXIT_VERSION:
        settle(t, site);
        t->cpu.version = __atomic_load_n(&t->arena->version, __ATOMIC_ACQUIRE);
        log_event(t, (struct trace_event){.kind = EVENT_VERSION, .value = t->cpu.version});
        rt_dispatch(t);
    case EXIT_REFUSED:
        settle(t, site);
        rt_refuse(t, REFUSE_INSTRUCTION);
    default:
        settle(t, site);
        enter_block(t, site->reason == EXIT_LINK    ? REQUEST_BLOCK
                       : site->reason == EXIT_STALE ? REQUEST_STALE
                                                    : REQUEST_INDIRECT);
    }
    t->cpu.host[X86_BUDGET] = t->limit - t->count;
}
