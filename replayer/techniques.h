/* The optional techniques of a check. They change how fast it is, and never what it reports. */
#ifndef REPLAYER_TECHNIQUES_H
#define REPLAYER_TECHNIQUES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Identifier, the name that users see, and whether the GPU engine has it on unless told otherwise.
 * That takes a measured gain. The CPU engine has none on. */
#define TECHNIQUES(X)                    \
    X(SPECULATION, "speculation", false) \
    X(DIVERGENCE, "divergence", true)    \
    X(PREDICATION, "predication", true)  \
    X(GPU_ORDER, "gpu-order", false)     \
    X(GPU_QUESTIONS, "gpu-questions", false)

enum technique {
#define X(id, name, pays) TECHNIQUE_##id,
    TECHNIQUES(X)
#undef X
        TECHNIQUE_COUNT
};

const char *technique_name(enum technique technique);

/* What the user asked for, as bits 1 << technique. All zero takes the engine's defaults. */
struct technique_choice {
    uint32_t enable, disable;
};

struct technique_figure {
    enum technique technique;
    const char *name;
    double value;
};

enum { TECHNIQUE_MAX_FIGURES = 64 };

/* Those of one check, and what they have to say for themselves in its report. */
struct techniques {
    uint32_t enabled;  /* bits 1 << technique */
    uint32_t demanded; /* those that the user named, to be used even where they will not pay */
    size_t figure_count;
    struct technique_figure figures[TECHNIQUE_MAX_FIGURES]; /* in order of first use */
    struct error problems[TECHNIQUE_COUNT]; /* why one that is on could not be used, or empty */
};

void techniques_init(struct techniques *techniques, struct technique_choice choice, bool on_gpu);

/* These three take NULL for a run with no techniques, and any thread may call them. */
bool technique_is_on(const struct techniques *techniques, enum technique technique);
/* Adds to a figure, which starts at 0. `name` must last; a figure may be of one that is off. */
void technique_count(struct techniques *techniques, enum technique technique, const char *name,
                     double amount);
/* Says why the check goes on without a technique. The first reason is kept. */
void technique_give_up(struct techniques *techniques, enum technique technique, const char *why);

#endif
