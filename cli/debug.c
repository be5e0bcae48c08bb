/* warpback debug: opens a trace in the shell. */
#include <argp.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "cli/shell/shell.h"
#include "cli/techniques.h"
#include "gpu/order_search.h"
#include "gpu/questions.h"
#include "replayer/debug/sieve.h"
#include "replayer/techniques.h"
#include "trace/verify.h"

enum { OPTION_BATCH = 256, OPTION_EX, OPTION_STATISTICS };

/* A command, or a file of them. */
struct script {
    const char *text;
    bool is_file;
};

struct options {
    const char *path;
    bool batch, statistics;
    struct technique_choice techniques;
    VEC(struct script) scripts;
};

static const struct argp_option option_table[] = {
    {"batch", OPTION_BATCH, NULL, 0, "Exit after the commands of -ex and -x", 0},
    {"eval-command", OPTION_EX, "COMMAND", 0, "Run COMMAND; also spelt -ex, as in gdb", 0},
    {"ex", OPTION_EX, "COMMAND", OPTION_ALIAS | OPTION_HIDDEN, NULL, 0},
    {"command", 'x', "FILE", 0, "Run the commands in FILE", 0},
    {"statistics", OPTION_STATISTICS, NULL, 0, "At exit, say what the searches cost", 0},
    {0},
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
    struct options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->techniques;
        return 0;
    case OPTION_STATISTICS:
        options->statistics = true;
        return 0;
    case OPTION_BATCH:
        options->batch = true;
        return 0;
    case OPTION_EX:
    case 'x':
        *VEC_PUSH(&options->scripts) = (struct script){arg, key == 'x'};
        return 0;
    default:
        return cli_parse_trace(key, arg, state, &options->path);
    }
}

static void greet(const struct trace *trace)
{
    shell_print("%s: %zu thread%s, %" PRIu64 " instructions%s. Type \"help\" for the commands.\n",
                trace->run.argc ? trace->run.argv[0] : trace->path, trace->thread_count,
                cli_plural(trace->thread_count), trace->instructions,
                trace->run.complete ? "" : ", incomplete");
}

static int search_on_gpu(struct order_window *windows, size_t count, struct error *err)
{
    if (!gpu_order_search(windows, count, err))
        return 0;
    return cli_fail(-1, "the CPU took over the order search: %s", err->text);
}

static void tell_cost(const char *place, const struct order_cost *cost)
{
    cli_message("order search on the %s: %" PRIu64 " windows, %" PRIu64 " accesses, %.6f s", place,
                cost->windows, cost->accesses, cost->seconds);
}

static void tell_loss(const char *why)
{
    cli_message("the CPU took over the questions: %s", why);
}

static void tell_sieve_cost(const struct sieve_cost *cost)
{
    cli_message("kept on the GPU: %" PRIu64 " segments cut, %" PRIu64 " intervals, %" PRIu64
                " instructions, %" PRIu64 " bytes, %.6f s",
                cost->cuts, cost->intervals, cost->instructions, cost->bytes, cost->cut_seconds);
    cli_message("asked on the GPU: %" PRIu64 " questions, %" PRIu64 " segments skipped, %" PRIu64
                " instructions skipped, %" PRIu64 " intervals unverified, %.6f s",
                cost->questions, cost->skipped_segments, cost->skipped_instructions,
                cost->unverified, cost->sift_seconds);
}

static int run_shell(struct shell *sh, const struct options *options)
{
    struct techniques techniques;
    techniques_init(&techniques, options->techniques, false);
    struct order_search *search = &sh->in->order;
    if (technique_is_on(&techniques, TECHNIQUE_GPU_ORDER) && !search_on_gpu(NULL, 0, &sh->err))
        search->device = search_on_gpu;
    struct sieve *sieve = NULL;
    struct sieve_request request = {gpu_questions_open, tell_loss,
                                    !technique_is_on(&techniques, TECHNIQUE_GPU_QUESTIONS)};
    if (!(options->techniques.disable & 1 << TECHNIQUE_GPU_QUESTIONS))
        sh->in->sieve = sieve = sieve_new(request);
    shell_watch_for_interrupts(sh);
    if (!options->batch && isatty(STDIN_FILENO))
        greet(sh->trace);
    bool failed = false;
    for (size_t i = 0; i < options->scripts.count && !sh->quits; i++) {
        const struct script *script = &options->scripts.at[i];
        int status = (script->is_file ? shell_run_file : shell_run_line)(sh, script->text);
        if (status < 0 && script->is_file)
            cli_message("%s", sh->err.text);
        failed |= status < 0;
        if (options->batch && shell_was_interrupted())
            return 1;
    }
    if (!options->batch && shell_interact(sh) < 0)
        return 2;
    if (options->statistics) {
        tell_cost("CPU", &search->on_cpu);
        tell_cost("GPU", &search->on_device);
        cli_message("searched on the CPU: %" PRIu64 " instructions", scan_total());
        if (sieve && (!request.is_reserve || sieve_cost(sieve)->questions))
            tell_sieve_cost(sieve_cost(sieve));
    }
    /* What is sound in a damaged trace can still be looked at, so damage shows only now. */
    if (sh->has_failed && trace_verify(sh->recording, &sh->err))
        return cli_fail(2, "%s", sh->err.text);
    return options->batch && failed;
}

static int run(int argc, char **argv)
{
    static const struct argp argp = {
        .options = option_table,
        .parser = parse_option,
        .args_doc = "TRACE",
        .children = techniques_options,
        .doc = "Open a trace in the shell, at the start of the run.\v"
               "Commands and files run in the order given. With --batch, the exit status is 1 if a "
               "command failed. It is 2 if the trace cannot be opened, or is damaged.",
    };
    struct options options = {0};
    cli_parse(&argp, argc, argv, ARGP_LONG_ONLY, NULL, &options);
    struct shell sh;
    int status = shell_open(&sh, options.path) == 0 ? run_shell(&sh, &options)
                                                    : cli_fail(2, "%s", sh.err.text);
    shell_close(&sh);
    free(options.scripts.at);
    return status;
}

const struct command debug_command = {
    .summary = "Move through a trace in both directions, and inspect it",
    .run = run,
};
