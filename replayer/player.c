/* The calling side of a player. Its child runs code from a file, so replies are checked too. */
#include "replayer/player.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "replayer/player_protocol.h"

struct player {
    pid_t child;
    int socket;
    struct error latest;
    struct player_reply reply;
};

struct player *player_open(const struct trace *trace, void *shared, size_t shared_size,
                           struct error *err)
{
    (void)shared, (void)shared_size; /* the child inherits it */
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets)) {
        error_errno(err, "cannot start replay");
        return NULL;
    }
    pid_t child = fork();
    if (!child)
        player_serve(trace, sockets[1]);
    if (child < 0)
        error_errno(err, "cannot start replay");
    close(sockets[1]);
    if (child < 0) {
        close(sockets[0]);
        return NULL;
    }
    struct player *player = xcalloc(1, sizeof *player);
    player->child = child;
    player->socket = sockets[0];
    return player;
}

static int reap(struct player *player)
{
    int status = 0;
    kill(player->child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(player->child, &status, 0));
    player->child = 0;
    return status;
}

void player_dismiss(struct player *player)
{
    if (player && player->child)
        kill(player->child, SIGKILL);
}

void player_close(struct player *player)
{
    if (!player)
        return;
    if (player->child)
        reap(player);
    close(player->socket);
    free(player);
}

static void ask(struct player *player, const struct player_request *request)
{
    if (player->child)
        TEMP_FAILURE_RETRY(send(player->socket, request, sizeof *request, MSG_NOSIGNAL));
}

/* `size` is how much of the reply the call fills. */
static int await(struct player *player, size_t size, struct error *err)
{
    struct player_reply *reply = &player->reply;
    ssize_t got =
        player->child ? TEMP_FAILURE_RETRY(recv(player->socket, reply, sizeof *reply, 0)) : -1;
    size_t head = offsetof(struct player_reply, error);
    if (got == (ssize_t)(head + size) && reply->result >= 0)
        return reply->result;
    if (got == (ssize_t)(head + sizeof reply->error)) {
        error_set(&player->latest, "%.*s", (int)sizeof reply->error.text - 1, reply->error.text);
    } else if (player->child) {
        int status = reap(player);
        if (!player->latest.text[0])
            error_set(&player->latest, "the replaying process ended early (%s); is memory short?",
                      WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
    }
    *err = player->latest;
    return -1;
}

static int call(struct player *player, struct player_request request, size_t size,
                struct error *err)
{
    ask(player, &request);
    return await(player, size, err);
}

int player_work(struct player *player, player_task *work, player_task *watch, void *context,
                struct error *err)
{
    enum { WATCH_MILLISECONDS = 50 };
    ask(player, &(struct player_request){.call = CALL_WORK, .work = work, .buffer = context});
    while (player->child &&
           poll(&(struct pollfd){player->socket, .events = POLLIN}, 1, WATCH_MILLISECONDS) <= 0)
        if (watch(context, &player->latest) < 0)
            reap(player);
    return await(player, 0, err);
}

int player_start(struct player *player, const struct trace_segment *segment, enum player_mode mode,
                 struct error *err)
{
    return call(player,
                (struct player_request){.call = CALL_START, .segment = segment, .mode = mode}, 0,
                err);
}

int player_copy(struct player *player, int cursor, struct error *err)
{
    return call(player, (struct player_request){.call = CALL_COPY, .cursor = cursor}, 0, err);
}

void player_drop(struct player *player, int cursor)
{
    struct error ignored; /* the next call reports it */
    call(player, (struct player_request){.call = CALL_DROP, .cursor = cursor}, 0, &ignored);
}

static int nonsense(struct error *err)
{
    return error_set(err, "the replaying process gave an impossible answer");
}

int player_run(struct player *player, int cursor, uint64_t count, struct player_stop *stop,
               struct error *err)
{
    if (call(player, (struct player_request){.call = CALL_RUN, .cursor = cursor, .count = count},
             sizeof *stop, err) < 0)
        return -1;
    *stop = player->reply.stop;
    return stop->access_count > X86_MAX_ACCESSES || stop->insn_size > sizeof stop->insn
               ? nonsense(err)
               : 0;
}

int player_read(struct player *player, int cursor, uint64_t address, size_t size, void *bytes,
                uint8_t *marks, struct error *err)
{
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = size - done < PLAYER_READ_BYTES ? size - done : PLAYER_READ_BYTES;
        struct player_request request = {.call = CALL_READ,
                                         .cursor = cursor,
                                         .range = {.address = address + done, .size = piece}};
        if (call(player, request, 2 * piece, err) < 0)
            return -1;
        memcpy((uint8_t *)bytes + done, player->reply.read, piece);
        memcpy(marks + done, player->reply.read + piece, piece);
    }
    return 0;
}

int player_remember(struct player *player, int cursor, struct error *err)
{
    return call(player, (struct player_request){.call = CALL_REMEMBER, .cursor = cursor}, 0, err);
}

int player_measure(struct player *player, int cursor, struct error *err)
{
    return call(player, (struct player_request){.call = CALL_MEASURE, .cursor = cursor}, 0, err);
}

int player_summarize(struct player *player, int cursor, struct player_summary *summary,
                     struct error *err)
{
    struct player_request request = {.call = CALL_SUMMARIZE, .cursor = cursor, .buffer = summary};
    if (call(player, request, 0, err) < 0)
        return -1;
    bool fits = summary->known.count <= PLAYER_MAX_SPANS &&
                summary->stored.count <= PLAYER_MAX_SPANS &&
                summary->code.count <= PLAYER_MAX_SPANS;
    return fits ? 0 : nonsense(err);
}

int player_watch(struct player *player, int cursor, uint64_t address, uint64_t size, bool reads,
                 bool writes, struct error *err)
{
    return call(player,
                (struct player_request){.call = CALL_WATCH,
                                        .cursor = cursor,
                                        .range = {address, size, reads, writes, false}},
                0, err);
}

int player_watch_code(struct player *player, int cursor, uint64_t address, uint64_t size,
                      struct error *err)
{
    struct player_request request = {
        .call = CALL_WATCH, .cursor = cursor, .range = {address, size, .executes = true}};
    return call(player, request, 0, err);
}

static int call_to_fill(struct player *player, struct player_request request,
                        struct player_fill *fill, struct error *err)
{
    if (call(player, request, sizeof *fill, err) < 0)
        return -1;
    *fill = player->reply.fill;
    return fill->size > request.capacity ? nonsense(err) : 0;
}

int player_cut(struct player *player, int cursor, struct player_cut_limits limits, void *parcel,
               size_t capacity, struct player_fill *fill, struct error *err)
{
    return call_to_fill(player,
                        (struct player_request){.call = CALL_CUT,
                                                .cursor = cursor,
                                                .limits = limits,
                                                .buffer = parcel,
                                                .capacity = capacity},
                        fill, err);
}

int player_collect(struct player *player, int cursor, uint64_t count, bool first_only, void *buffer,
                   size_t capacity, struct player_fill *fill, struct error *err)
{
    return call_to_fill(player,
                        (struct player_request){.call = CALL_COLLECT,
                                                .cursor = cursor,
                                                .count = count,
                                                .first_only = first_only,
                                                .buffer = buffer,
                                                .capacity = capacity},
                        fill, err);
}

int player_output(struct player *player, int cursor, void *buffer, size_t capacity,
                  struct player_fill *fill, struct error *err)
{
    return call_to_fill(
        player,
        (struct player_request){
            .call = CALL_OUTPUT, .cursor = cursor, .buffer = buffer, .capacity = capacity},
        fill, err);
}
