#include "replayer/checks/memory/survey.h"

#include <string.h>
#include <sys/mman.h>

#include "replayer/checks/hooks.h"
#include "replayer/checks/idiom.h"
#include "replayer/checks/memory/strings.h"

enum {
    ARENA_BYTES = 64 << 20, /* the allocator reserves this much, or twice as much, for a thread */
    MOST_FUNCTION_BYTES = 4096,
};

static const struct {
    const char *name;
    enum role role;
} roles[] = {
    {"malloc", ROLE_MALLOC},
    {"valloc", ROLE_MALLOC},
    {"pvalloc", ROLE_PVALLOC},
    {"calloc", ROLE_CALLOC},
    {"memalign", ROLE_MEMALIGN},
    {"aligned_alloc", ROLE_MEMALIGN},
    {"posix_memalign", ROLE_POSIX_MEMALIGN},
    {"realloc", ROLE_REALLOC},
    {"free", ROLE_FREE},
    {"malloc_usable_size", ROLE_USABLE_SIZE},
    {"malloc_trim", ROLE_SURVEY},
    {"malloc_stats", ROLE_SURVEY},
    {"malloc_info", ROLE_SURVEY},
    {"mallinfo", ROLE_SURVEY},
    {"mallinfo2", ROLE_SURVEY},
    {"mallopt", ROLE_SURVEY},
    {"__libc_start_main", ROLE_START},
    {"exit", ROLE_EXIT},
    {"__call_tls_dtors", ROLE_THREAD_ENDING},
    {"__nptl_deallocate_tsd", ROLE_THREAD_ENDING},
};

/* Threads and mappings */

static void add_segment(struct survey *survey, const struct trace_segment *segment)
{
    const struct trace *trace = survey->trace;
    const struct trace_thread *thread = &trace->threads[segment->thread - 1];
    bool is_last = segment + 1 == trace->segments + trace->segment_count ||
                   segment[1].thread != segment->thread;
    *VEC_PUSH(&survey->segments) = segment;
    survey->has_threads |= segment->thread != survey->segments.at[0]->thread;
    if (thread->process != survey->space->process)
        return;
    survey->execs |= !is_last && segment[1].space != segment->space;
    if (is_last && thread->end == TRACE_END_EXIT &&
        (!survey->exiter || thread->end_time > survey->exiter->end_time))
        survey->exiter = thread;
}

struct survey *surveys_new(const struct trace *trace)
{
    struct survey *surveys = xcalloc(trace->space_count, sizeof *surveys);
    for (size_t i = 0; i < trace->space_count; i++)
        surveys[i] = (struct survey){.trace = trace, .space = &trace->spaces[i]};
    for (size_t i = 0; i < trace->segment_count; i++)
        add_segment(&surveys[trace->segments[i].space - 1], &trace->segments[i]);
    for (size_t i = 0; i < trace->mapping_count; i++) {
        const struct trace_mapping *mapping = &trace->mappings[i];
        struct survey *survey = &surveys[mapping->space - 1];
        uint64_t key = position_key((struct position){mapping->thread, mapping->count});
        if (!survey->mapping_count++)
            survey->mappings = mapping;
        if (mapping->thread && !map_get(&survey->mapping_calls, key))
            map_put(&survey->mapping_calls, key, survey->mapping_count);
    }
    for (struct survey *s = surveys; s < surveys + trace->space_count; s++) {
        const struct trace_segment *first = s->segments.count ? s->segments.at[0] : NULL;
        s->by_allocator = xcalloc(s->mapping_count, sizeof(bool));
        s->began_earlier = s->space->parent
                               ? surveys[s->space->parent - 1].began_earlier
                               : trace_begins_midway(&trace->run) && first && !first->index;
    }
    return surveys;
}

void surveys_free(struct survey *surveys, size_t count)
{
    for (struct survey *survey = surveys; survey < surveys + count; survey++) {
        free(survey->segments.at);
        free(survey->callers.at);
        free(survey->hooks.at);
        free(survey->details.at);
        free(survey->by_allocator);
        map_free(&survey->mapping_calls);
    }
    free(surveys);
}

const struct trace_mapping *survey_mappings_at(const struct survey *survey, struct position at,
                                               size_t *count)
{
    uint64_t first = map_get(&survey->mapping_calls, position_key(at)), end = first;
    while (first && end <= survey->mapping_count && survey->mappings[end - 1].thread == at.thread &&
           survey->mappings[end - 1].count == at.count)
        end++;
    *count = end - first;
    return first ? &survey->mappings[first - 1] : NULL;
}

struct range survey_stack(const struct survey *survey, uint64_t rsp, uint64_t time)
{
    for (;;) {
        for (size_t i = survey->mapping_count; i-- > 0;) {
            const struct trace_mapping *m = &survey->mappings[i];
            struct range range = {m->address, m->size};
            if (m->op != TRACE_MAP || (m->thread && m->time > time) || !range_has(range, rsp - 1))
                continue;
            bool has_guard = m->prot == PROT_NONE && m->size % ARENA_BYTES;
            return !m->thread || has_guard ? range : (struct range){0};
        }
        if (!survey->space->parent || survey->space->parent >= survey->space->id)
            return (struct range){0};
        time = survey->space->time;
        survey -= survey->space->id - survey->space->parent;
    }
}

/* Only the low bits of the caller are known, so several modules may fit. */
bool survey_excuses(const struct survey *survey, const struct block *block, bool is_early)
{
    bool is_excused = false;
    for (const struct caller_range *c = survey->callers.at;
         c < survey->callers.at + survey->callers.count; c++) {
        uint64_t address = c->range.address + ((block->caller - c->range.address) & CALLER_MASK);
        if (!range_has(c->range, address))
            continue;
        if (c->kind == CALLER_RUNTIME || (c->kind == CALLER_INSTALLED && is_early))
            is_excused = true;
        else if (!range_has(survey->buffering, address))
            return false;
    }
    return is_excused;
}

bool path_is_installed(const char *path)
{
    static const char *const folders[] = {"/usr/bin/", "/usr/sbin/", "/usr/lib", "/bin/",
                                          "/sbin/",    "/lib",       "[vdso]"};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (strncmp(path, folders[i], strlen(folders[i])) == 0)
            return true;
    return false;
}

/* Code */

struct search {
    struct survey *survey;
    struct trace_code *code;
    const struct module *module;
    const struct image *image;
    bool is_gnu, runs_malloc;
    struct map hooked, reached;
    VEC(uint64_t) pending; /* blocks of string functions */
};

static bool has_block(const struct search *search, uint64_t address)
{
    return trace_code_find(search->code, address, UINT32_MAX);
}

static void add_hook(struct search *search, uint64_t address, enum role role, unsigned index)
{
    struct lane_hook hook = {
        .address = address, .id = role << ROLE_SHIFT | index, .opaque = role >= ROLE_MALLOC};
    if (!has_block(search, address) || map_get(&search->hooked, address))
        return;
    map_put(&search->hooked, address, 1);
    *VEC_PUSH(&search->survey->details) = hook;
    if (role != ROLE_STRING)
        *VEC_PUSH(&search->survey->hooks) = hook;
}

static void reach(struct search *search, uint64_t address)
{
    if (!map_get(&search->reached, address) && has_block(search, address)) {
        map_put(&search->reached, address, 1);
        *VEC_PUSH(&search->pending) = address;
    }
}

/* Hooks what a function calls, as helpers; or whose address it takes, as a string function. */
static void hook_targets(struct search *search, const struct symbol *symbol, enum role role,
                         unsigned index)
{
    size_t size = min_u64(symbol->size, MOST_FUNCTION_BYTES);
    const uint8_t *bytes =
        image_bytes_at(search->image, symbol->address - search->module->bias, size);
    struct x86_insn insn;
    for (size_t at = 0;
         bytes && at < size && x86_decode(&insn, symbol->address + at, bytes + at, size - at);
         at += insn.z.length) {
        bool helps = role == ROLE_HELPER;
        uint64_t target;
        if (insn.z.mnemonic != (helps ? ZYDIS_MNEMONIC_CALL : ZYDIS_MNEMONIC_LEA) ||
            ZYAN_FAILED(
                ZydisCalcAbsoluteAddress(&insn.z, &insn.operands[!helps], insn.address, &target)))
            continue;
        add_hook(search, target, role, index);
        if (!helps)
            reach(search, target);
    }
}

static void find_allocator(void *context, const struct symbol *symbol)
{
    struct search *search = context;
    search->is_gnu |= strcmp(symbol->name, "_int_malloc") == 0;
    search->runs_malloc |=
        strcmp(symbol->name, "malloc") == 0 && has_block(search, symbol->address);
}

static void hook_role(void *context, const struct symbol *symbol)
{
    struct search *search = context;
    if (symbol->is_resolver || !has_block(search, symbol->address))
        return;
    if (strcmp(symbol->name, "_IO_file_doallocate") == 0) {
        search->survey->buffering = (struct range){symbol->address, symbol->size};
        *VEC_PUSH(&search->survey->callers) =
            (struct caller_range){search->survey->buffering, CALLER_RUNTIME};
    }
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (strcmp(roles[i].name, symbol->name) == 0)
            add_hook(search, symbol->address, roles[i].role, 0);
}

/* After hook_role, since a helper may be malloc itself. */
static void hook_indirectly(void *context, const struct symbol *symbol)
{
    int index = symbol->is_resolver ? string_function(symbol->name) : -1;
    if (index >= 0)
        hook_targets(context, symbol, ROLE_STRING, index);
    else if (strcmp(symbol->name, "posix_memalign") == 0 && has_block(context, symbol->address))
        hook_targets(context, symbol, ROLE_HELPER, 0);
}

static void follow_string_block(struct search *search, uint64_t address, struct x86_insn *insns)
{
    const struct trace_block *block = trace_code_find(search->code, address, UINT32_MAX);
    size_t count = x86_decode_block(insns, block);
    for (const struct x86_insn *insn = insns; insn < insns + count; insn++) {
        const ZydisDecodedOperand *memory = x86_memory_operand(insn);
        struct lane_hook scan = {.address = insn->address, .scans = true};
        if (!memory || !(memory->actions & ZYDIS_OPERAND_ACTION_MASK_READ) ||
            insn->operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;
        /* strncpy copies whole words up to its limit, and then clears what followed the NUL. */
        *VEC_PUSH(&search->survey->details) = scan;
        if (x86_gpr_number(insn->operands[0].reg.value) < 0 && idiom_scans(search->code, insn))
            *VEC_PUSH(&search->survey->hooks) = scan;
    }
    const struct x86_insn *last = count ? &insns[count - 1] : NULL;
    if (!last || last->z.mnemonic == ZYDIS_MNEMONIC_RET)
        return;
    if (last->z.mnemonic != ZYDIS_MNEMONIC_JMP)
        reach(search, address + block->size);
    if (last->category == X86_BRANCH && last->z.mnemonic != ZYDIS_MNEMONIC_CALL &&
        last->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        reach(search, x86_branch_target(last));
}

static int hook_library(struct search *search, struct symbols *symbols, struct error *err)
{
    search->survey->library =
        (struct range){search->module->start, search->module->end - search->module->start};
    search->image = symbols_module_image(symbols, search->module);
    if (symbols_visit_functions(symbols, search->module, hook_role, search, err) ||
        symbols_visit_functions(symbols, search->module, hook_indirectly, search, err))
        return -1;
    struct x86_insn *insns = xcalloc(TRACE_BLOCK_INSNS, sizeof *insns);
    while (search->pending.count)
        follow_string_block(search, search->pending.at[--search->pending.count], insns);
    free(insns);
    for (size_t i = 0; i < search->survey->hooks.count; i++)
        search->survey->checked |= search->survey->hooks.at[i].id >> ROLE_SHIFT > ROLE_SURVEY;
    return 0;
}

static bool has_own_debug_info(struct image *image)
{
    size_t names;
    GElf_Shdr header;
    if (!image->elf || elf_getshdrstrndx(image->elf, &names))
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(image->elf, names, header.sh_name) : NULL;
        if (name && strcmp(name, ".debug_info") == 0)
            return true;
    }
    return false;
}

static int search_modules(struct search *search, struct symbols *symbols,
                          const struct module *modules, size_t count, struct error *err)
{
    struct survey *survey = search->survey;
    const struct module *library = NULL, *program = NULL;
    survey->is_installed = true;
    for (const struct module *module = modules; module < modules + count; module++) {
        struct range range = {module->start, module->end - module->start};
        survey->is_installed &= path_is_installed(module->path);
        bool is_runtime =
            library_of(module) == LIBRARY_LOADER || library_of(module) == LIBRARY_OPENMP;
        *VEC_PUSH(&survey->callers) =
            (struct caller_range){range, is_runtime                        ? CALLER_RUNTIME
                                         : path_is_installed(module->path) ? CALLER_INSTALLED
                                                                           : CALLER_PROGRAM};
        if (library_of(module) == LIBRARY_LOADER) {
            survey->loader = range;
        } else if (!library && !strncmp(module->name, "libc", 4) && strchr(".-", module->name[4]) &&
                   library_of(module) == LIBRARY_C) {
            library = module;
        } else if (module->is_program) {
            program = module;
            survey->program = range;
            survey->has_debug_info = has_own_debug_info(symbols_module_image(symbols, module));
        }
    }
    if (!library && program &&
        symbols_visit_functions(symbols, program, find_allocator, search, err))
        return -1;
    search->module = library ? library : search->is_gnu ? program : NULL;
    if (search->module && hook_library(search, symbols, err))
        return -1;
    for (size_t i = 0; i < count && !survey->checked; i++)
        if (library_of(&modules[i]) != LIBRARY_LOADER &&
            symbols_visit_functions(symbols, &modules[i], find_allocator, search, err))
            return -1;
    survey->has_other = !search->module || (!survey->checked && search->runs_malloc);
    /* One that never allocates still has a stack. */
    survey->checked |= !survey->has_other && survey->has_debug_info;
    return 0;
}

int survey_code(struct survey *survey, struct symbols *symbols, struct error *err)
{
    size_t count;
    const struct module *modules = symbols_modules(symbols, survey->space->id, &count, err);
    struct search search = {.survey = survey};
    if (!modules || !(search.code = trace_code_load(survey->trace, survey->space->id, err)))
        return -1;
    int status = search_modules(&search, symbols, modules, count, err);
    trace_code_free(search.code);
    map_free(&search.hooked);
    map_free(&search.reached);
    free(search.pending.at);
    return status;
}
