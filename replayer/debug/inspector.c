#include "replayer/debug/inspector.h"

#include "replayer/debug/cursors.h"
#include "replayer/debug/index.h"
#include "replayer/debug/layout.h"
#include "replayer/debug/sieve.h"
#include "replayer/debug/timeline.h"
#include "replayer/debug/type.h"
#include "replayer/debug/view.h"
#include "replayer/debug/window.h"

struct inspector *inspector_open(const struct trace *trace, struct symbols *symbols,
                                 struct error *err)
{
    struct cursors *cursors = cursors_open(trace, err);
    if (!cursors)
        return NULL;
    struct inspector *in = xcalloc(1, sizeof *in);
    *in = (struct inspector){
        .trace = trace, .symbols = symbols, .cursors = cursors, .index = index_new(trace)};
    return in;
}

void inspector_close(struct inspector *inspector)
{
    if (!inspector)
        return;
    cursors_close(inspector->cursors);
    sieve_free(inspector->sieve);
    index_free(inspector->index);
    timelines_free(inspector->timelines);
    windows_free(inspector->windows);
    layout_free(inspector->layout);
    free(inspector->foresights);
    map_free(&inspector->aliases);
    types_free(inspector->types);
    free(inspector);
}

static bool ask(void *is_interrupted, uint64_t done __attribute__((unused)),
                uint64_t total __attribute__((unused)))
{
    return ((bool (*)(void))is_interrupted)();
}

void inspector_heed(struct inspector *inspector, bool (*is_interrupted)(void))
{
    inspector->poll = is_interrupted ? ask : NULL;
    inspector->poll_context = (void *)is_interrupted;
}

void inspector_hurry_stacks(struct inspector *inspector)
{
    inspector->hurries_stacks = true;
}

int inspector_stack(struct inspector *inspector, struct position at, struct stack_entry *entries,
                    size_t capacity, struct error *err)
{
    struct view view;
    int found = view_open(&view, inspector, at, at, err) < 0 ? -1 : 1;
    size_t count = 0;
    struct frame frame;
    while (found > 0 && count < capacity && (found = view_frame(&view, count, &frame, err)) > 0) {
        if (frame.is_signal)
            frame.place = (struct place){.function = "<signal handler called>"};
        entries[count++] = (struct stack_entry){frame.regs[COLUMN_PC], frame.module, frame.place};
    }
    view_close(&view);
    return found < 0 ? -1 : (int)count;
}
