/* The calls that change mappings. All memory is really private and anonymous, and goes at the
 * address that the recording got, if that is free. */
#include "replayer/branch/world.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Where the recording has no address to offer. */
#define SPARE_TOP 0x6f0000000000ULL

static bool is_the_programs(uint64_t address, uint64_t size)
{
    return address <= USER_SPACE_END && size <= USER_SPACE_END - address &&
           (address + size <= REVIVED_RESERVED_START || address >= REVIVED_RESERVED_END);
}

static bool is_free(const struct world *w, uint64_t address, uint64_t size)
{
    return address && address % PAGE_BYTES == 0 && is_the_programs(address, size) &&
           regions_are_free(&w->regions, (struct range){address, size});
}

/* 0 if there is no room. */
static uint64_t find_room(const struct world *w, uint64_t size)
{
    uint64_t top = SPARE_TOP;
    for (const struct region *r = regions_from(&w->regions, top);
         r > w->regions.at && size < top && !is_free(w, top - size, size);)
        top = min_u64(top, (--r)->address);
    return size < top && is_free(w, top - size, size) ? top - size : 0;
}

bool region_is_lost(const struct world *w, const struct region *region)
{
    return region->object && region->is_open &&
           !trace_hash_is_set(w->parent->objects[region->object - 1].content);
}

void addresses_note(struct world *w, const struct call *call)
{
    const struct trace_mapping *m = call->mappings;
    struct description *d = description_of(w, (int)call->made.args[4]);
    if (call->made.number == SYS_brk) {
        if (w->is_learning && !w->first_break)
            w->first_break =
                !m ? (uint64_t)call->made.result : m->address + (m->op == TRACE_MAP ? 0 : m->size);
        w->program_break = call->made.result;
    } else if (w->is_learning && call->made.number == SYS_mmap && m && m->object && d) {
        const struct trace_object *object = &w->book->trace->objects[m->object - 1];
        d->source->object = m->object;
        d->node->path = object->path;
        d->node->mode = d->node->mode ? d->node->mode : S_IFREG;
        if (!node_is_changed(d->node) && !d->node->object) {
            d->node->object = m->object;
            d->node->first_size = object->size;
        }
    }
}

static enum service substitute(struct actor *actor, struct call *call, uint64_t result,
                               struct effects_call instead)
{
    actor->rt->steering.instead = instead;
    call->made.result = (int64_t)result;
    return SUBSTITUTES;
}

static struct effects_call anonymous(uint64_t address, uint64_t size, uint64_t prot, uint64_t flags)
{
    return (struct effects_call){
        .number = SYS_mmap,
        .args = {address, size, prot, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | flags, -1}};
}

static enum service serve_map(struct world *w, struct actor *actor, struct call *call)
{
    const uint64_t *args = call->made.args;
    uint64_t address = args[0], size = whole_pages(args[1]), flags = args[3], prot = args[2] & 7;
    const struct call *answer = answers_peek(w, call, 0);
    struct description *d = flags & MAP_ANONYMOUS ? NULL : description_of(w, (int)args[4]);
    if (!size || (!d && !(flags & MAP_ANONYMOUS)))
        return served(call, size ? -EBADF : -EINVAL);
    if (answer && answer->made.result < 0)
        return served(call, answer->made.result);
    if (flags & MAP_FIXED_NOREPLACE && !is_free(w, address, size))
        return served(call, -EEXIST);
    if (!(flags & (MAP_FIXED | MAP_FIXED_NOREPLACE))) {
        if (answer && is_free(w, answer->made.result, size))
            address = answer->made.result;
        else if (!is_free(w, address, size))
            address = find_room(w, size);
    }
    if (!address || !is_the_programs(address, size))
        return served(call, -ENOMEM);
    if (d && d->node->lacks_writes)
        return world_forget(w, actor, d);
    uint32_t object = !d ? 0 : d->source->object ? d->source->object : d->node->object;
    if (d && !object && !answer && !node_is_changed(d->node))
        return world_stop(w, actor, BRANCH_STARVED,
                          "thread %u maps %.300s, which the recording never did", actor->id,
                          description_path(w, d));
    w->mapping = d;
    actor->rt->steering.object = object;
    if (object && !trace_hash_is_set(w->parent->objects[object - 1].content))
        prot = PROT_NONE;
    return substitute(actor, call, address, anonymous(address, size, prot, flags & MAP_NORESERVE));
}

static enum service serve_remap(struct world *w, struct actor *actor, struct call *call)
{
    const uint64_t *args = call->made.args;
    uint64_t from = args[0], old_size = whole_pages(args[1]), size = whole_pages(args[2]);
    const struct call *answer = answers_peek(w, call, 0);
    if (!is_the_programs(from, old_size) ||
        (args[3] & MREMAP_FIXED && !is_the_programs(args[4], size)))
        return served(call, -EINVAL);
    if (args[3] & MREMAP_FIXED || (size <= old_size && !(args[3] & MREMAP_DONTUNMAP)))
        return PERFORMS;
    uint64_t to = size > old_size && is_free(w, from + old_size, size - old_size) ? from : 0;
    if (args[3] & MREMAP_MAYMOVE && answer && is_free(w, answer->made.result, size))
        to = answer->made.result;
    else if (args[3] & MREMAP_MAYMOVE && !to)
        to = find_room(w, size);
    if (!to)
        return served(call, -ENOMEM);
    return substitute(actor, call, to,
                      (struct effects_call){.number = SYS_mremap,
                                            .args = {from, old_size, size,
                                                     to == from ? 0 : args[3] | MREMAP_FIXED, to}});
}

static enum service serve_break(struct world *w, struct actor *actor, struct call *call)
{
    uint64_t wanted = call->made.args[0], end = whole_pages(w->program_break),
             new_end = whole_pages(wanted);
    if (!w->first_break || wanted < w->first_break ||
        (new_end > end && !is_free(w, end, new_end - end)))
        return served(call, (int64_t)w->program_break);
    if (new_end == end)
        return served(call, (int64_t)wanted);
    return substitute(
        actor, call, wanted,
        new_end > end
            ? anonymous(end, new_end - end, PROT_READ | PROT_WRITE, MAP_NORESERVE)
            : (struct effects_call){.number = SYS_munmap, .args = {new_end, end - new_end}});
}

enum service addresses_serve(struct world *w, struct actor *actor, struct call *call)
{
    const uint64_t *args = call->made.args;
    switch (call->made.number) {
    case SYS_mmap:
        return serve_map(w, actor, call);
    case SYS_mremap:
        return serve_remap(w, actor, call);
    case SYS_brk:
        w->mapping = NULL;
        return serve_break(w, actor, call);
    case SYS_madvise:
        if (args[2] != MADV_DONTNEED && args[2] != MADV_HUGEPAGE)
            return served(call, 0);
        /* fall through */
    case SYS_munmap:
    case SYS_mprotect:
        return is_the_programs(args[0], args[1]) ? PERFORMS : served(call, -ENOMEM);
    default:
        return NOT_MINE;
    }
}

static void load_object(struct world *w, uint32_t object, uint64_t offset, struct range range)
{
    size_t size;
    struct error err;
    const uint8_t *bytes = object_contents(&w->objects, w->parent, object, &size, &err);
    if (!bytes)
        revived_stop(w->supervisor, err.text);
    else if (offset < size)
        revived_poke(w->supervisor, range.address, bytes + offset,
                     min_u64(range.size, size - offset));
}

/* A file that the program has changed is as the branch left it, which the trace must then hold. */
static void load_changed(struct world *w, struct node *node, struct trace_mapping *m)
{
    uint8_t *bytes = xcalloc(m->size, 1);
    revived_read(w->supervisor, m->address, bytes, m->size);
    node_read(node, NULL, 0, m->offset, bytes, m->size);
    revived_poke(w->supervisor, m->address, bytes, m->size);
    m->content = trace_put_blob(w->writer, bytes, m->size);
    free(bytes);
}

void addresses_mapped(void *world, struct trace_mapping *m)
{
    struct world *w = world;
    if (m->op == TRACE_MAP && m->object)
        load_object(w, m->object, m->offset, (struct range){m->address, m->size});
    if (m->op == TRACE_MAP && w->mapping && node_is_changed(w->mapping->node))
        load_changed(w, w->mapping->node, m);
    w->mapping = NULL;
    regions_apply(&w->regions, w->parent, m);
    struct range range = range_reverted(m);
    for (const struct region *r = regions_from(&w->regions, range.address);
         range.size && r < w->regions.at + w->regions.count &&
         r->address < range.address + range.size;
         r++) {
        struct range both = range_common(range, (struct range){r->address, r->size});
        if (r->object)
            load_object(w, r->object, r->offset + both.address - r->address, both);
    }
}
