/* The mappings of an address space at one time. All zero is empty; release it with free(at). */
#ifndef REPLAYER_BRANCH_REGIONS_H
#define REPLAYER_BRANCH_REGIONS_H

#include "replayer/debug/core.h"

struct region {
    uint64_t address, size;
    uint32_t prot, object;
    uint64_t offset;
    bool is_open; /* more than the space's own stores may change it, or its contents are unknown */
};

/* By address; none overlap. */
typedef VEC(struct region) region_vec;

/* Whether a mapping record makes its range open. */
bool region_opens(const struct trace *trace, const struct trace_mapping *mapping);
/* The pages that a record sends back to zeros or to their file, but does not map anew. */
struct range range_reverted(const struct trace_mapping *mapping);
void regions_apply(region_vec *regions, const struct trace *trace,
                   const struct trace_mapping *mapping);
/* The first region that ends after an address; one past the last if there is none. */
const struct region *regions_from(const region_vec *regions, uint64_t address);
/* The one that holds it, or NULL. */
const struct region *regions_at(const region_vec *regions, uint64_t address);
bool regions_are_free(const region_vec *regions, struct range range);

#endif
