/* Packets: "$DATA#CHECKSUM", each acknowledged until gdb turns that off. */
#include <assert.h>
#include <ctype.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/gdb/server.h"

enum { INTERRUPT = 3, CONSOLE_BYTES = 4096 };
static const double patience_seconds = 0.5; /* gdb's own is 2 */

static void send_bytes(struct gdb_link *link, const char *bytes, size_t size)
{
    for (ssize_t sent; size && !link->is_closed; bytes += sent, size -= sent)
        link->is_closed = (sent = TEMP_FAILURE_RETRY(write(link->output, bytes, size))) < 0;
    link->quiet_since = clock_seconds();
}

static void send_packet(struct gdb_link *link, const char *data, size_t size)
{
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += data[i];
    link->frame.count = size + 4;
    VEC_RESERVE(&link->frame, size + 5);
    link->frame.at[0] = '$';
    sprintf(mempcpy(link->frame.at + 1, size ? data : "", size), "#%02x", sum);
    send_bytes(link, link->frame.at, link->frame.count);
}

void gdb_send_reply(struct gdb_link *link)
{
    send_packet(link, link->reply.at, link->reply.count);
}

/* The next byte, without taking it; or EOF. */
static int peek(struct gdb_link *link)
{
    if (link->next == link->end && !link->is_closed) {
        ssize_t got = TEMP_FAILURE_RETRY(read(link->input, link->received, sizeof link->received));
        link->is_closed = got <= 0;
        link->next = 0;
        link->end = got > 0 ? got : 0;
    }
    return link->is_closed ? EOF : link->received[link->next];
}

static int take(struct gdb_link *link)
{
    int byte = peek(link);
    link->next += byte != EOF;
    return byte;
}

/* After its "$". Returns whether its checksum is right. One byte past the limit is kept. */
static bool read_packet(struct gdb_link *link)
{
    uint8_t sum = 0;
    link->request.count = 0;
    for (int byte; (byte = take(link)) != '#' && byte != EOF; sum += byte)
        if (link->request.count <= GDB_PACKET_BYTES)
            *VEC_PUSH(&link->request) = (char)byte;
    char digits[3] = {(char)take(link)};
    digits[1] = (char)take(link);
    *VEC_PUSH(&link->request) = '\0';
    link->request.count--;
    return strtoul(digits, NULL, 16) == sum;
}

bool gdb_receive(struct gdb_link *link)
{
    static const char too_long[] = "E.the packet is longer than the limit of 128 KiB";
    static_assert(GDB_PACKET_BYTES == 128 << 10, "the message has the limit");
    link->reply.count = 0;
    link->is_cancelled = false;
    for (int byte; (byte = take(link)) != EOF;) {
        if (byte == '-' && !link->has_no_acks)
            send_bytes(link, link->frame.at, link->frame.count);
        link->has_interrupt |= byte == INTERRUPT;
        if (byte != '$')
            continue;
        bool is_sound = read_packet(link);
        if (!link->has_no_acks)
            send_bytes(link, is_sound ? "+" : "-", 1);
        else if (!is_sound)
            send_packet(link, "E16", 3);
        link->quiet_since = clock_seconds();
        if (is_sound && link->request.count <= GDB_PACKET_BYTES)
            break;
        if (is_sound)
            send_packet(link, too_long, strlen(too_long));
    }
    return !link->is_closed;
}

bool gdb_poll(struct gdb_link *link)
{
    /* While gdb waits for a packet it skips other bytes, and each starts its timer again. */
    if (clock_seconds() > link->quiet_since + patience_seconds)
        send_bytes(link, "+", 1);
    while (link->next < link->end ||
           poll(&(struct pollfd){link->input, .events = POLLIN}, 1, 0) > 0) {
        int byte = peek(link);
        if (byte != '+' && byte != INTERRUPT)
            break;
        if (take(link) == INTERRUPT)
            link->has_interrupt = link->is_cancelled = true;
    }
    return link->is_cancelled || link->is_closed;
}

void gdb_put(struct gdb_link *link, const char *format, ...)
{
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    size_t size = vsnprintf(NULL, 0, format, args);
    VEC_RESERVE(&link->reply, link->reply.count + size + 1);
    link->reply.count += vsprintf(link->reply.at + link->reply.count, format, again);
    va_end(again);
    va_end(args);
}

static void spell_hex(char *text, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < 2 * size; i++)
        text[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
}

void gdb_put_hex(struct gdb_link *link, const void *bytes, size_t size)
{
    VEC_RESERVE(&link->reply, link->reply.count + 2 * size + 1);
    spell_hex(link->reply.at + link->reply.count, bytes, size);
    link->reply.count += 2 * size;
}

void gdb_put_binary(struct gdb_link *link, const void *bytes, size_t size)
{
    for (const char *at = bytes; size--; at++) {
        bool is_special = *at == '#' || *at == '$' || *at == '}' || *at == '*';
        if (is_special)
            *VEC_PUSH(&link->reply) = '}';
        *VEC_PUSH(&link->reply) = is_special ? *at ^ 0x20 : *at;
    }
}

int gdb_put_part(struct gdb_link *link, const char *args, const void *bytes, size_t size)
{
    uint64_t offset = min_u64(gdb_take_number(&args), size);
    uint64_t length =
        min_u64(gdb_take_number(&args), min_u64(size - offset, GDB_PACKET_BYTES / 2 - 1));
    gdb_put(link, offset + length < size ? "m" : "l");
    gdb_put_binary(link, (const char *)bytes + offset, length);
    return 0;
}

static ssize_t write_console(void *link, const char *bytes, size_t size)
{
    char packet[1 + 2 * CONSOLE_BYTES] = "O";
    for (size_t done = 0, part; done < size; done += part) {
        part = min_u64(size - done, CONSOLE_BYTES);
        spell_hex(packet + 1, (const uint8_t *)bytes + done, part);
        send_packet(link, packet, 1 + 2 * part);
    }
    return (ssize_t)size;
}

FILE *gdb_open_console(struct gdb_link *link)
{
    FILE *console = fopencookie(link, "w", (cookie_io_functions_t){.write = write_console});
    if (!console)
        abort();
    return console;
}

void gdb_link_free(struct gdb_link *link)
{
    free(link->request.at);
    free(link->reply.at);
    free(link->frame.at);
}

uint64_t gdb_take_number(const char **args)
{
    char *end;
    uint64_t number = strtoull(*args, &end, 16);
    *args = end + (*end != '\0');
    return number;
}

char *gdb_take_text(const char **args)
{
    char *text = xcalloc(strlen(*args) / 2 + 1, 1), *out = text;
    for (; isxdigit((uint8_t)(*args)[0]) && isxdigit((uint8_t)(*args)[1]); *args += 2)
        *out++ = (char)strtoul((char[]){(*args)[0], (*args)[1], '\0'}, NULL, 16);
    *args += **args != '\0';
    return text;
}
