/* Which function of the system a call reaches. Libraries are stripped and their string functions
 * are chosen at run time, so the name comes from the relocation that the call goes through. */
#include <fnmatch.h>

#include "replayer/debug/units.h"
#include "replayer/flow/listing.h"

/* The first pattern that matches counts. */
static const struct {
    enum role role;
    const char *names;
} functions[] = {
    {ROLE_NEVER_RETURNS, "@(?(_|quick_)exit|_Exit|abort|?(v)err?(x)|@(pthread|thrd)_exit)"},
    {ROLE_NEVER_RETURNS, "@(__@(assert|assert_perror|stack_chk|chk|fortify)_fail|*longjmp?(_chk))"},
    {ROLE_NEVER_RETURNS, "@(__cxa_?(re)throw*|_Unwind_Resume|_ZSt*__throw_*|_ZSt9terminatev)"},
    {ROLE_COPIES, "?(__)@(mem?(p)cpy|memmove|memset|st[rp]?(n)cpy|str?(n)cat)?(_chk)"},
    {ROLE_BARRIER, "@(pthread_barrier_wait|GOMP_@(barrier|@(loop|sections)_end)?(_cancel))"},
    {ROLE_BARRIER, "@(GOMP_single_copy_@(start|end)|__kmpc_@(?(cancel_)barrier|copyprivate))"},
    {ROLE_REGION, "@(GOMP_parallel*|__kmpc_fork_call)"},
    {ROLE_JOIN, "@(pthread_?(timed|clock)join?(_np)|thrd_join|_ZNSt6thread4joinEv)"},
    {ROLE_PLUMBING, "@(pthread_@(create|detach|@(mutex|spin|rwlock|cond)_*)|sem_*)"},
    {ROLE_PLUMBING, "@(thrd_create|mtx_*|cnd_*|__tls_get_addr|posix_memalign)"},
    {ROLE_PLUMBING, "__kmpc_reduce*"},
    {ROLE_MALLOC, "@(?(v)alloc|malloc|_Zn[wa]m*)"},
    {ROLE_CALLOC, "calloc"},
    {ROLE_SECOND, "@(realloc|memalign|aligned_alloc)"},
    {ROLE_FREE, "@(free|_Zd[la]Pv*)"},
};

static enum role role_named(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(functions); i++)
        if (fnmatch(functions[i].names, name, FNM_EXTMATCH) == 0)
            return functions[i].role;
    return ROLE_NONE;
}

/* A static program's relocation names no symbol, only the function that chooses the real one. */
static const char *relocated_name(struct image *image, const GElf_Shdr *header,
                                  const GElf_Rela *relocation)
{
    if (GELF_R_TYPE(relocation->r_info) == R_X86_64_IRELATIVE) {
        size_t count;
        const struct image_symbol *symbols = image_symbols(image, &count);
        for (size_t i = 0; i < count; i++)
            if (symbols[i].address == (uint64_t)relocation->r_addend && role_named(symbols[i].name))
                return symbols[i].name;
    }
    Elf_Scn *table = elf_getscn(image->elf, header->sh_link);
    Elf_Data *data = table ? elf_getdata(table, NULL) : NULL;
    GElf_Shdr table_header;
    GElf_Sym symbol;
    if (!data || !gelf_getshdr(table, &table_header) || !GELF_R_SYM(relocation->r_info) ||
        !gelf_getsym(data, GELF_R_SYM(relocation->r_info), &symbol))
        return NULL;
    return elf_strptr(image->elf, table_header.sh_link, symbol.st_name);
}

static void read_imports(struct listing *code, const struct module *module)
{
    struct image *image = symbols_module_image(code->in->symbols, module);
    map_put(&code->modules, (uintptr_t)module, 1);
    for (Elf_Scn *section = NULL; image->elf && (section = elf_nextscn(image->elf, section));) {
        GElf_Shdr header;
        GElf_Rela relocation;
        Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == SHT_RELA
                             ? elf_getdata(section, NULL)
                             : NULL;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
            uint32_t type = GELF_R_TYPE(relocation.r_info);
            if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT ||
                (type == R_X86_64_IRELATIVE && module->is_program))
                map_put(&code->imports, module->bias + relocation.r_offset,
                        role_named(relocated_name(image, &header, &relocation)));
        }
    }
}

static bool goes_through_table(const struct x86_insn *insn)
{
    return insn->category == X86_BRANCH && insn->operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
           insn->operands[0].mem.base == ZYDIS_REGISTER_RIP;
}

enum role listing_role_of(struct listing *code, const struct module *module,
                          const struct x86_insn *insn)
{
    const ZydisDecodedOperand *operand = &insn->operands[0];
    uint64_t next = insn->address + insn->z.length;
    if (!module || insn->z.meta.category == ZYDIS_CATEGORY_COND_BR)
        return ROLE_NONE;
    if (goes_through_table(insn)) {
        if (!map_get(&code->modules, (uintptr_t)module))
            read_imports(code, module);
        return map_get(&code->imports, next + operand->mem.disp.value);
    }
    if (insn->z.mnemonic != ZYDIS_MNEMONIC_CALL || operand->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return ROLE_NONE;
    uint64_t target = x86_branch_target(insn);
    struct x86_insn stub;
    bool found = listing_decode(code, module, target, &stub);
    if (found && stub.z.mnemonic == ZYDIS_MNEMONIC_ENDBR64)
        found = listing_decode(code, module, target + stub.z.length, &stub);
    if (found && goes_through_table(&stub) && stub.z.mnemonic == ZYDIS_MNEMONIC_JMP)
        return listing_role_of(code, module, &stub);
    /* A function of the user's own may have any name. */
    struct image *image = symbols_module_image(code->in->symbols, module);
    struct scopes scopes = {0};
    if (module->is_program)
        units_scopes(image, target - module->bias, &scopes);
    const struct image_symbol *symbol = image_symbol_at(image, target - module->bias);
    return symbol && !scopes.count && symbol->address + module->bias == target
               ? role_named(symbol->name)
               : ROLE_NONE;
}

enum role listing_role_before(struct listing *code, struct site *site)
{
    struct x86_insn insn;
    for (size_t size = 5; size <= 6 && !site->has_role_before && !site->role_before; size++)
        if (listing_decode(code, site->module, site->address - size, &insn) &&
            insn.z.mnemonic == ZYDIS_MNEMONIC_CALL && insn.z.length == size)
            site->role_before = listing_role_of(code, site->module, &insn);
    site->has_role_before = true;
    return site->role_before;
}
