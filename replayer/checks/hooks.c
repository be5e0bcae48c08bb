#include "replayer/checks/hooks.h"

#include <fnmatch.h>
#include <signal.h>
#include <string.h>

#include "replayer/checks/idiom.h"
#include "replayer/checks/omp_hooks.h"
#include "replayer/checks/steps.h"
#include "replayer/debug/image.h"
#include "replayer/pipeline.h"

enum { MAX_TABLE_BYTES = 1 << 20 };

static const struct hooked_names functions[] = {
    {HOOK_LOCK, "@(pthread_mutex|pthread_spin|mtx)_lock"},
    {HOOK_TRY_LOCK, "@(pthread_mutex|pthread_spin|mtx)_@(try|timed|clock)lock"},
    {HOOK_UNLOCK, "@(pthread_mutex|pthread_spin|mtx)_unlock"},
    {HOOK_LOCK_FILE, "flockfile"},
    {HOOK_TRY_LOCK_FILE, "ftrylockfile"},
    {HOOK_UNLOCK_FILE, "funlockfile"},
    {HOOK_RESET, "pthread_@(mutex|rwlock)_@(init|destroy)"},
    {HOOK_RESET, "sem_@(init|destroy)"},
    {HOOK_READ_LOCK, "pthread_rwlock_rdlock"},
    {HOOK_WRITE_LOCK, "pthread_rwlock_wrlock"},
    {HOOK_TRY_READ_LOCK, "pthread_rwlock_@(try|timed|clock)rdlock"},
    {HOOK_TRY_WRITE_LOCK, "pthread_rwlock_@(try|timed|clock)wrlock"},
    {HOOK_READ_WRITE_UNLOCK, "pthread_rwlock_unlock"},
    {HOOK_CONDITION_WAIT, "pthread_cond_wait"},
    {HOOK_TIMED_CONDITION_WAIT, "pthread_cond_@(timed|clock)wait"},
    {HOOK_SEMAPHORE_WAIT, "sem_wait"},
    {HOOK_TRY_SEMAPHORE_WAIT, "sem_@(try|timed|clock)wait"},
    {HOOK_SEMAPHORE_POST, "sem_post"},
    {HOOK_BARRIER_INIT, "pthread_barrier_init"},
    {HOOK_BARRIER_WAIT, "pthread_barrier_wait"},
    {HOOK_JOIN, "@(pthread|thrd)_join"},
    {HOOK_TRY_JOIN, "pthread_@(try|timed|clock)join_np"},
    {HOOK_ONCE, "pthread_once"},
    {HOOK_THREAD_ENDING, "@(__call_tls_dtors|__nptl_deallocate_tsd)"},
    {HOOK_QUIET, "pthread_cond_@(init|destroy|signal|broadcast)"},
    {HOOK_QUIET, "pthread_@(create|detach|cancel|kill|key_create|key_delete|barrier_destroy)"},
    {HOOK_QUIET, "@(pthread_getattr_np|pthread_?etschedparam|sem_getvalue|thrd_@(create|detach))"},

    {HOOK_MALLOC, "@(malloc|valloc|pvalloc)"},
    {HOOK_CALLOC, "calloc"},
    {HOOK_REALLOC, "realloc"},
    {HOOK_MEMALIGN, "@(memalign|aligned_alloc)"},
    {HOOK_POSIX_MEMALIGN, "posix_memalign"},
    {HOOK_FREE, "free"},
    {HOOK_QUIET, "@(malloc_@(usable_size|trim|stats|info)|mallopt|mallinfo?(2))"},

    /* These lock inside, which must hide nothing. */
    {HOOK_FREAD, "fread"},
    {HOOK_FGETS, "@(fgets|__fgets_chk)"},
    {HOOK_STDIO, "?(__)?(v)?(f)?(w)printf?(_chk)"},
    {HOOK_STDIO, "?(__isoc99_|__isoc23_)?(v)?(f)?(w)scanf"},
    {HOOK_STDIO, "@(?(f)@(put|get)?(w)@(c|s)|@(put|get)?(w)char|unget?(w)c|get@(line|delim))"},
    {HOOK_STDIO, "@(fwrite|__fread_chk|fflush|perror|feof|ferror|clearerr)"},
    {HOOK_STDIO, "@(fopen|fdopen|freopen|fclose|tmpfile|fmemopen|open_memstream)?(64)"},
    {HOOK_STDIO, "@(f@(seek|tell)?(o)|f?etpos|rewind|set?(v|line)buf)?(64)"},
    {HOOK_QUIET, "@(?(s)rand?(om)|@(local|gm)time_r|mktime|tzset|__cxa_?(thread_)atexit?(_impl))"},

    {HOOK_OMP_SELF, "@(pthread_@(self|getspecific)|tss_get|gettid|sched_getcpu|__tls_get_addr)"},
};

static const struct {
    enum library library;
    const char *names;
} libraries[] = {
    {LIBRARY_C, "lib@(c|pthread|m|dl|rt)[.-]@(so|[0-9])*"},
    {LIBRARY_LOADER, "ld-@(linux|[0-9])*"},
    {LIBRARY_SUPPORT, "lib@(stdc++|c++|c++abi|gcc_s|unwind).so*"},
    {LIBRARY_ATOMIC, "libatomic.so*"},
    {LIBRARY_OPENMP, "lib@(gomp|omp|iomp5)[.-]*"},
};

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

enum library library_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (matches(libraries[i].names, name))
            return libraries[i].library;
    return LIBRARY_NONE;
}

enum library library_of(const struct module *module)
{
    return module ? library_named(module->name) : LIBRARY_NONE;
}

enum hook hook_named(const struct hooked_names *table, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (matches(table[i].names, name))
            return table[i].hook;
    return HOOK_COUNT;
}

struct lane_hook *plan_add_hook(struct space_plan *plan, uint64_t address, enum hook hook)
{
    if (map_get(&plan->hooked, address))
        return NULL;
    struct lane_hook *added = VEC_PUSH(&plan->hooks);
    *added = (struct lane_hook){.address = address, .id = hook, .opaque = hook_is_opaque(hook)};
    map_put(&plan->hooked, address, plan->hooks.count);
    return added;
}

bool plan_add_sync_move(struct space_plan *plan, uint64_t address, unsigned size)
{
    uint64_t index = map_get(&plan->hooked, address);
    if (index && plan->hooks.at[index - 1].id != HOOK_SYNC_MOVE_DONE)
        return false;
    if (index)
        plan->hooks.at[index - 1].id = HOOK_SYNC_MOVE;
    plan_add_hook(plan, address, HOOK_SYNC_MOVE);
    plan_add_hook(plan, address + size, HOOK_SYNC_MOVE_DONE);
    return true;
}

struct visit {
    struct space_plan *plan;
    enum library library;
    bool replaces_libc;         /* its functions may be the C library's, or stand in for them */
    struct code_range aligning; /* the C library's posix_memalign */
};

static void visit_function(void *context, const struct symbol *symbol)
{
    struct visit *visit = context;
    struct space_plan *plan = visit->plan;
    bool runtime = visit->library == LIBRARY_OPENMP || openmp_names_runtime(symbol->name);
    if (runtime && visit->library != LIBRARY_OPENMP)
        *VEC_PUSH(&plan->runtime) =
            (struct code_range){symbol->address, symbol->address + symbol->size};
    if (symbol->is_resolver || !trace_code_find(plan->code, symbol->address, UINT32_MAX))
        return;
    if (runtime || (visit->replaces_libc && !strncmp(symbol->name, "omp_", 4))) {
        openmp_hook_function(plan, symbol, visit->library == LIBRARY_OPENMP);
        return;
    }
    enum hook hook = visit->replaces_libc ? hook_named(functions, COUNT_OF(functions), symbol->name)
                                          : HOOK_COUNT;
    if (hook == HOOK_POSIX_MEMALIGN && visit->library == LIBRARY_C) {
        visit->aligning = (struct code_range){symbol->address, symbol->address + symbol->size};
        return;
    }
    if (hook == HOOK_OMP_SELF)
        *VEC_PUSH(&plan->openmp.selves) = symbol->address;
    else if (hook != HOOK_COUNT)
        plan_add_hook(plan, symbol->address, hook);
    plan->has_symbols |= hook != HOOK_COUNT;
    plan->hides_blocks |= hook == HOOK_POSIX_MEMALIGN;
}

/* No lane sees the block that posix_memalign stores. The GNU one gets it from malloc, or from a
 * function with memalign's arguments. */
static void hook_aligning(struct space_plan *plan, struct code_range function)
{
    struct x86_insn insn;
    for (uint64_t at = function.start; at < function.end; at++) {
        if (!idiom_decode(plan->code, at, &insn))
            continue;
        at += insn.z.length - 1;
        if (insn.z.mnemonic == ZYDIS_MNEMONIC_CALL &&
            insn.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            plan_add_hook(plan, x86_branch_target(&insn), HOOK_MEMALIGN);
    }
}

/* An update whose result is unused, such as that of a counter or of `omp atomic`, releases but
 * does not acquire. Otherwise it would hide the races around it. */
static void hook_blind_atomics(struct space_plan *plan)
{
    const uint8_t lock_prefix = 0xf0;
    struct x86_insn *insns = xcalloc(TRACE_BLOCK_INSNS, sizeof *insns);
    for (size_t i = 0; i < plan->code->count; i++) {
        const struct trace_block *block = &plan->code->blocks[i];
        size_t count =
            memchr(block->bytes, lock_prefix, block->size) && !plan_in_runtime(plan, block->address)
                ? x86_decode_block(insns, block)
                : 0;
        for (size_t n = 0; n < count; n++)
            if (idiom_is_blind(plan->code, insns, n))
                plan_add_hook(plan, insns[n].address, HOOK_BLIND);
    }
    free(insns);
}

static void add_links(struct space_plan *plan, uint64_t address, uint64_t size)
{
    uint64_t end = address + size;
    for (; address < end && address <= ADDRESS_MASK; address = (address | (LINE_BYTES - 1)) + 1) {
        struct link_line *link = &plan->links[address / LINE_BYTES % LINK_LINES];
        if (!link->line)
            link->line = address & -LINE_BYTES;
        if (link->line == (address & -LINE_BYTES))
            link->bytes |= line_bytes(address % LINE_BYTES, end - address);
    }
}

static void read_sections(struct space_plan *plan, struct symbols *symbols,
                          const struct module *module)
{
    Elf *elf = symbols_module_image(symbols, module)->elf;
    size_t names;
    GElf_Shdr header;
    if (!elf || elf_getshdrstrndx(elf, &names))
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (!name)
            continue;
        plan->runs_go |= strcmp(name, ".go.buildinfo") == 0;
        if (matches(".got?(.plt)", name) && header.sh_size <= MAX_TABLE_BYTES &&
            module->unload_time == UINT64_MAX)
            add_links(plan, module->bias + header.sh_addr, header.sh_size);
    }
}

static int hook_space(struct space_plan *plan, const struct trace *trace, uint32_t space,
                      struct symbols *symbols, struct error *err)
{
    size_t count;
    const struct module *modules = symbols_modules(symbols, space, &count, err);
    if (!modules || !(plan->code = trace_code_load(trace, space, err)))
        return -1;
    plan->is_static = true;
    for (size_t i = 0; i < count; i++)
        plan->is_static &= library_of(&modules[i]) != LIBRARY_C;

    struct visit visit = {.plan = plan};
    int status = 0;
    plan->links = xcalloc(LINK_LINES, sizeof *plan->links);
    for (size_t i = 0; i < count && !status; i++) {
        visit.library = library_of(&modules[i]);
        /* A program's own getline is not the C library's. */
        visit.replaces_libc = !modules[i].is_program || plan->is_static;
        if (visit.library == LIBRARY_OPENMP)
            *VEC_PUSH(&plan->runtime) = (struct code_range){modules[i].start, modules[i].end};
        status = symbols_visit_functions(symbols, &modules[i], visit_function, &visit, err);
        if (!status) {
            read_sections(plan, symbols, &modules[i]);
            openmp_count_tls(&plan->openmp, symbols, &modules[i]);
        }
    }
    if (plan->runtime.count)
        openmp_finish_plan(plan, symbols, space, trace_begins_midway(&trace->run));
    hook_aligning(plan, visit.aligning);
    hook_blind_atomics(plan);
    plan->checked = !plan->runs_go;
    return status;
}

static bool owns_space(const struct trace *trace, const struct trace_segment *segment)
{
    return trace->threads[segment->thread - 1].process == trace->spaces[segment->space - 1].process;
}

bool plans_cover(const struct space_plan *plans, const struct trace *trace,
                 const struct trace_segment *segment)
{
    return plans[segment->space - 1].checked && owns_space(trace, segment);
}

/* It was stopped from outside, or by an alarm. Even one thread can wait for itself. */
static bool may_have_hung(const struct trace_thread *thread)
{
    int signal = thread->end == TRACE_END_SIGNAL ? thread->signal : 0;
    return thread->end == TRACE_END_KILLED || signal == SIGINT || signal == SIGTERM ||
           signal == SIGALRM || signal == SIGQUIT;
}

/* Segments come by thread, and a thread is created after its parent, so a space's founder is the
 * first to be seen in it. */
static void find_founders(struct space_plan *plans, const struct trace *trace)
{
    for (size_t i = 0; i < trace->segment_count; i++) {
        const struct trace_segment *segment = &trace->segments[i];
        const struct trace_thread *thread = &trace->threads[segment->thread - 1];
        struct space_plan *plan = &plans[segment->space - 1];
        if (!owns_space(trace, segment))
            continue;
        if (!plan->founder) {
            plan->founder = thread->id;
            plan->alone_until = UINT64_MAX;
            plan->checked = may_have_hung(thread);
        } else if (thread->id != plan->founder) {
            plan->checked = true;
            if (!thread->parent)
                plan->alone_until = 0;
            if (thread->parent == plan->founder && thread->parent_count < plan->alone_until)
                plan->alone_until = thread->parent_count;
        }
    }
}

struct space_plan *plans_make(const struct trace *trace, struct symbols *symbols, struct error *err)
{
    struct space_plan *plans = xcalloc(trace->space_count, sizeof *plans);
    find_founders(plans, trace);
    uint64_t tags = 0;
    int status = 0;
    for (size_t i = 0; i < trace->space_count && !status; i++) {
        if (!plans[i].checked)
            continue;
        plans[i].tag = ++tags << ADDRESS_BITS;
        if (plans[i].tag)
            status = hook_space(&plans[i], trace, i + 1, symbols, err);
        else
            status = error_set(err, "more than 65535 of its processes have threads");
    }
    if (!status)
        return plans;
    plans_free(plans, trace->space_count);
    return NULL;
}

struct pipeline_space *plans_spaces(const struct space_plan *plans, size_t count)
{
    struct pipeline_space *spaces = xcalloc(count, sizeof *spaces);
    for (size_t i = 0; i < count; i++)
        spaces[i] =
            (struct pipeline_space){plans[i].checked, plans[i].hooks.at, plans[i].hooks.count};
    return spaces;
}

void plans_free(struct space_plan *plans, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (plans[i].code)
            trace_code_free(plans[i].code);
        free(plans[i].runtime.at);
        free(plans[i].openmp.selves.at);
        free(plans[i].midway.at);
        free(plans[i].hooks.at);
        free(plans[i].links);
        map_free(&plans[i].hooked);
    }
    free(plans);
}
