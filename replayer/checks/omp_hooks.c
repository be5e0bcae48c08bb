/* Where lanes must report in an OpenMP runtime. */
#include "replayer/checks/omp_hooks.h"

#include <string.h>

#include "base/search.h"
#include "replayer/debug/image.h"
#include "x86/decode.h"

enum { LARGEST_STATIC_TLS = 4096 }; /* a library with more gets it from __tls_get_addr */

static const struct hooked_names functions[] = {
    {HOOK_OMP_FORK, "@(GOMP_parallel?(_loop_*|_sections|_reductions)|__kmpc_fork_call?(_if))"},
    {HOOK_KMP_INVOKE, "__kmp_invoke_microtask"},
    {HOOK_KMP_SERIAL, "__kmpc_serialized_parallel"},
    {HOOK_KMP_SERIAL_END, "__kmpc_end_serialized_parallel"},
    {HOOK_OMP_BARRIER, "GOMP_@(barrier|@(loop|sections)_end)?(_cancel)"},
    {HOOK_OMP_BARRIER, "GOMP_workshare_task_reduction_unregister"},
    {HOOK_OMP_BARRIER, "__kmpc_@(?(cancel_)barrier|copyprivate)"},
    {HOOK_GOMP_COPY, "GOMP_single_copy_start"},
    {HOOK_GOMP_COPY_END, "GOMP_single_copy_end"},
    {HOOK_KMP_REDUCE, "__kmpc_reduce?(_nowait)"},
    {HOOK_KMP_REDUCE_END, "__kmpc_end_reduce?(_nowait)"},
    {HOOK_OMP_ORDERED, "@(GOMP_ordered_start|__kmpc_ordered|*_doacross_?(ull_)wait)"},
    {HOOK_OMP_ORDERED_END, "@(GOMP_ordered_end|__kmpc_end_ordered|*_doacross_?(ull_)post)"},

    {HOOK_GOMP_TASK, "GOMP_task"},
    {HOOK_GOMP_TASKLOOP, "GOMP_taskloop?(_ull)"},
    {HOOK_GOMP_AWAIT, "GOMP_taskwait_depend"},
    {HOOK_KMP_ALLOCATE, "__kmpc_omp_?(target_)task_alloc"},
    {HOOK_KMP_TASK, "__kmpc_omp_task?(_parts)"},
    {HOOK_KMP_TASK_DEPEND, "__kmpc_omp_task_with_deps"},
    {HOOK_KMP_UNDEFERRED, "__kmpc_omp_task_begin_if0"},
    {HOOK_KMP_UNDEFERRED_END, "__kmpc_omp_task_complete_if0"},
    {HOOK_KMP_TASKLOOP, "__kmpc_taskloop?(_5)"},
    {HOOK_KMP_AWAIT, "__kmpc_omp_@(wait_deps|taskwait_deps_51)"},
    {HOOK_OMP_WAIT, "@(GOMP|__kmpc_omp)_taskwait"},
    {HOOK_OMP_GROUP, "@(GOMP_taskgroup_start|__kmpc_taskgroup)"},
    {HOOK_OMP_GROUP_END, "@(GOMP_taskgroup_end|__kmpc_end_taskgroup)"},
    {HOOK_OMP_NUMBER, "omp_get_thread_num?(_)"},
    {HOOK_OMP_SELF, "omp_get_@(ancestor_thread|place)_num?(_|_8_)"},
    {HOOK_OMP_SELF, "@(__kmpc_threadprivate?(_cached)|*_task_reduction_@(remap|get_th_data))"},
    {HOOK_RUNTIME, "@(*_taskyield|GOMP_taskgroup_reduction_*|__kmpc_task@(red|_reduction)_init)"},

    {HOOK_GOMP_CRITICAL, "GOMP_critical_start"},
    {HOOK_GOMP_CRITICAL_END, "GOMP_critical_end"},
    {HOOK_GOMP_ATOMIC, "@(GOMP|__kmpc)_atomic_start"},
    {HOOK_GOMP_ATOMIC_END, "@(GOMP|__kmpc)_atomic_end"},
    {HOOK_KMP_CRITICAL, "__kmpc_critical?(_with_hint)"},
    {HOOK_KMP_CRITICAL_END, "__kmpc_end_critical"},
    {HOOK_SURE_LOCK, "@(GOMP_critical_name_start|omp_set_?(nest_)lock?(_))"},
    {HOOK_TEST_LOCK, "omp_test_?(nest_)lock?(_)"},
    {HOOK_UNLOCK, "@(GOMP_critical_name_end|omp_unset_?(nest_)lock?(_))"},
    {HOOK_RESET, "omp_@(init|destroy)_?(nest_)lock?(_with_hint)?(_)"},

    /* Handing out iterations, sections or a `single` orders nothing. The starts that have no
     * schedule in their names also hand out memory. */
    {HOOK_OMP_OTHER, "GOMP_loop_?(ull_)?(ordered_|doacross_)start"},
    {HOOK_QUIET, "GOMP_loop_*@(ordered|doacross|static)_*"},
    {HOOK_OMP_NEXT, "@(GOMP_loop_*_@(start|next)|__kmpc_dispatch_next_*)"},
    {HOOK_OMP_SECTION, "GOMP_sections_@(start|next)"},
    {HOOK_KMP_STATIC_END, "__kmpc_for_static_fini"},
    {HOOK_QUIET, "GOMP_@(single_start|*_end_nowait|cancel*)"},
    {HOOK_QUIET, "__kmpc_@(dispatch_*|*static_*|?(end_)@(single|master|masked)|doacross_*)"},
    {HOOK_QUIET, "__kmpc_@(global_*|push_*|flush|cancel*|begin|omp_reg_task_with_affinity)"},
    {HOOK_QUIET, "@(omp|kmp)_@(get|set|in|is)_*"},
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool openmp_names_runtime(const char *name)
{
    return starts_with(name, "GOMP_") || starts_with(name, "gomp_") || starts_with(name, "__kmp");
}

/* Which words each needs, as the runtimes' interfaces lay out their arguments. */
static void add_hook(struct space_plan *plan, uint64_t address, enum hook hook)
{
    static const struct {
        uint8_t words, pointer;
    } peeks[HOOK_COUNT] = {
        [HOOK_KMP_CALLBACK] = {PEEK_POINTED + 4, 2}, [HOOK_KMP_INVOKE] = {PEEK_R8 + 1, 1},
        [HOOK_GOMP_TASK] = {PEEK_WORDS / 2, 8},      [HOOK_GOMP_TASKLOOP] = {PEEK_R9 + 1, 1},
        [HOOK_GOMP_AWAIT] = {PEEK_WORDS / 2, 1},     [HOOK_KMP_ALLOCATE] = {PEEK_R8 + 1, 1},
        [HOOK_KMP_TASK_DEPEND] = {PEEK_WORDS, 5},    [HOOK_KMP_AWAIT] = {PEEK_WORDS, 4},
        [HOOK_KMP_TASKLOOP] = {PEEK_EIGHTH + 1, 1},
    };
    struct lane_hook *added = plan_add_hook(plan, address, hook);
    if (added) {
        added->peek = peeks[hook].words;
        added->pointer = peeks[hook].pointer;
    }
}

/* A team is not followed through the calls that came before GCC 4.9, nor through libomp's
 * imitation of libgomp. */
void openmp_hook_function(struct space_plan *plan, const struct symbol *symbol, bool in_runtime)
{
    enum hook hook = hook_named(functions, COUNT_OF(functions), symbol->name);
    bool is_gomp = starts_with(symbol->name, "GOMP_"),
         is_kmp = starts_with(symbol->name, "__kmpc_");
    if (hook == HOOK_COUNT && (is_gomp || is_kmp || (in_runtime && strstr(symbol->name, "mp_"))) &&
        !starts_with(symbol->name, "gomp_") && !starts_with(symbol->name, "__kmp_"))
        hook = HOOK_OMP_OTHER;
    if (hook == HOOK_COUNT)
        return;
    plan->openmp.runs_gomp |= is_gomp;
    plan->openmp.runs_kmp |= is_kmp || hook == HOOK_KMP_INVOKE;
    plan->openmp.copies_tasks |= hook == HOOK_KMP_TASKLOOP;
    plan->openmp.loose |=
        starts_with(symbol->name, "GOMP_parallel") && strstr(symbol->name, "_start");
    add_hook(plan, symbol->address, hook);
}

void openmp_count_tls(struct openmp_plan *plan, struct symbols *symbols,
                      const struct module *module)
{
    GElf_Phdr tls;
    if (!image_segment(symbols_module_image(symbols, module), PT_TLS, &(size_t){0}, &tls) ||
        tls.p_memsz > (module->is_program ? STACK_REACH : LARGEST_STATIC_TLS) ||
        tls.p_align - 1 >= LARGEST_STATIC_TLS)
        return;
    uint64_t size = (tls.p_memsz + tls.p_align - 1) / tls.p_align * tls.p_align;
    plan->tls_bytes += size + (module->is_program ? 0 : tls.p_align);
    /* The program's block lies next to the thread pointer. Where a library's does is not known. */
    if (module->is_program)
        plan->own_tls_bytes += size;
    else if (library_of(module) == LIBRARY_NONE)
        plan->own_tls_bytes = STACK_REACH;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct code_range *a = left, *b = right;
    return a->start != b->start ? (a->start < b->start ? -1 : 1)
                                : (a->end > b->end) - (a->end < b->end);
}

bool plan_in_runtime(const struct space_plan *plan, uint64_t address)
{
    size_t low =
        PARTITION_POINT(middle, plan->runtime.count, plan->runtime.at[middle].start <= address);
    return low > 0 && address < plan->runtime.at[low - 1].end;
}

/* Notes where a runtime's block leads directly, and hooks it if it calls through a pointer. A
 * call through the global offset table only reaches another library. */
static void follow_runtime_block(struct space_plan *plan, const struct trace_block *block,
                                 struct x86_insn *insns, struct map *reached)
{
    size_t count = x86_decode_block(insns, block);
    if (!count)
        return;
    const struct x86_insn *last = &insns[count - 1];
    const ZydisDecodedOperand *target = &last->operands[0];
    uint64_t next = block->address + block->size;
    bool direct = last->category == X86_BRANCH && target->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    bool linked =
        target->type == ZYDIS_OPERAND_TYPE_MEMORY && target->mem.base == ZYDIS_REGISTER_RIP;
    if (direct)
        map_put(reached, x86_branch_target(last), 1);
    if (last->z.mnemonic == ZYDIS_MNEMONIC_CALL && !direct && !linked) {
        add_hook(plan, last->address,
                 plan->openmp.runs_kmp ? HOOK_KMP_CALLBACK : HOOK_GOMP_CALLBACK);
        add_hook(plan, next, HOOK_CALLBACK_DONE);
    } else if (last->z.mnemonic != ZYDIS_MNEMONIC_JMP && last->z.mnemonic != ZYDIS_MNEMONIC_RET) {
        map_put(reached, next, 1);
    }
}

/* These libraries are stripped, so what they reach through pointers, such as their threads' first
 * function, has no name. It shows as a block to which no other of theirs leads. */
static void hook_unnamed(struct space_plan *plan)
{
    const struct trace_block *blocks = plan->code->blocks;
    struct x86_insn *insns = xcalloc(TRACE_BLOCK_INSNS, sizeof *insns);
    struct map reached = {0};
    for (size_t i = 0; i < plan->code->count; i++)
        if (plan_in_runtime(plan, blocks[i].address))
            follow_runtime_block(plan, &blocks[i], insns, &reached);
    for (size_t i = 0; i < plan->code->count; i++)
        if (plan_in_runtime(plan, blocks[i].address) && !map_get(&reached, blocks[i].address))
            add_hook(plan, blocks[i].address, HOOK_RUNTIME);
    map_free(&reached);
    free(insns);
}

void openmp_finish_plan(struct space_plan *plan, struct symbols *symbols, uint32_t space,
                        bool begins_midway)
{
    struct openmp_plan *openmp = &plan->openmp;
    if (openmp->own_tls_bytes > openmp->tls_bytes)
        openmp->own_tls_bytes = openmp->tls_bytes;
    openmp->loose |= begins_midway || (openmp->runs_gomp && openmp->runs_kmp);
    qsort(plan->runtime.at, plan->runtime.count, sizeof *plan->runtime.at, compare_ranges);
    hook_unnamed(plan);
    if (openmp->runs_kmp)
        openmp_hook_sections(plan, symbols, space);
    for (size_t i = 0; i < openmp->selves.count; i++)
        add_hook(plan, openmp->selves.at[i], HOOK_OMP_SELF);
}
