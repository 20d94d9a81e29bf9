/* A transport over Unix sockets, loaded at run time:
 *
 *     cc -O2 -fPIC -shared -I PREFIX/include mca_btl_unix.c -o mca_btl_unix.so
 *     weftline bench --mca mca_component_path . --mca btl unix
 *
 * Each end dials the other and only writes to that socket, so there is no race to settle. The first packet
 * holds the listener's key and the caller's address; each later one is a frame. */
#define _GNU_SOURCE
#include <weftline_btl.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { LARGEST = 64 << 10, KIND = SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC };

typedef struct { uint64_t name, key[2]; } contact;

typedef struct line {
    struct line *next;
    int socket;    /* -1 once it has ended, or if it could not be dialled */
    uint32_t peer; /* WEFT_BTL_NO_PEER until a caller has greeted us */
    bool outgoing;
} line;

typedef struct {
    contact own;
    const void *address;
    size_t address_length;
    int listener, epoll;
    bool failed; /* some outgoing line has ended, and its peer is still to be reported */
    line *lines;
    _Alignas(weft_btl_header) unsigned char packet[sizeof(weft_btl_header) + LARGEST];
} module;

static socklen_t name_of(const contact *c, struct sockaddr_un *name) {
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    return sizeof name->sun_family + 1 + sprintf(name->sun_path + 1, "weftline-unix-%llx", (unsigned long long)c->name);
}

static bool send_two(int socket, const void *first, size_t first_length, const void *second, size_t second_length) {
    struct iovec parts[] = {{(void *)first, first_length}, {(void *)second, second_length}};
    return sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) >= 0;
}

static void end_line(module *m, line *l) {
    if (l->socket >= 0) epoll_ctl(m->epoll, EPOLL_CTL_DEL, l->socket, NULL), close(l->socket);
    l->socket = -1;
    m->failed |= l->outgoing;
}

static void add_line(module *m, int socket, uint32_t peer, bool outgoing) {
    line *l = malloc(sizeof *l);
    if (!l) abort();
    *l = (line){m->lines, socket, peer, outgoing};
    m->lines = l;
    if (epoll_ctl(m->epoll, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {.ptr = l}})) end_line(m, l);
}

static void quiesce(void *state, uint32_t peer) {
    module *m = state;
    for (line **place = &m->lines, *l; (l = *place);)
        if (l->peer == peer) *place = l->next, end_line(m, l), free(l);
        else place = &l->next;
}

static void close_module(void *state) {
    module *m = state;
    while (m->lines) quiesce(m, m->lines->peer);
    close(m->listener), close(m->epoll), free(m);
}

static void *open_module(const weft_btl_value *values, uint32_t index, weft_btl_card *card) {
    module *m = index == 0 ? calloc(1, sizeof *m) : NULL;
    if (!m) return NULL;
    struct sockaddr_un name;
    m->listener = socket(AF_UNIX, KIND, 0), m->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (getrandom(&m->own, sizeof m->own, 0) < 0 || bind(m->listener, (void *)&name, name_of(&m->own, &name)) ||
        listen(m->listener, SOMAXCONN) || epoll_ctl(m->epoll, EPOLL_CTL_ADD, m->listener, &(struct epoll_event){EPOLLIN, {NULL}})) {
        snprintf(card->reason, sizeof card->reason, "cannot listen: %m");
        return close_module(m), NULL;
    }
    strcpy(card->rail, "unix");
    card->reach = WEFT_BTL_REACH_HOST, card->abilities = WEFT_BTL_LOSSLESS;
    card->latency_ns = 2000, card->overhead_ns = 500, card->bandwidth_mbps = 40000, card->exclusivity = 1000;
    card->frame_limit = card->eager_limit = values[0].number;
    card->descriptor = m->epoll;
    memcpy(card->contact, &m->own, card->contact_length = sizeof m->own);
    return m;
}

static void start(void *state, const void *address, size_t length) {
    module *m = state;
    m->address = address, m->address_length = length;
}

static void dial(void *state, uint32_t peer, const void *bytes, size_t length) {
    module *m = state;
    contact theirs = {0};
    struct sockaddr_un name;
    if (length == sizeof theirs) memcpy(&theirs, bytes, length);
    add_line(m, socket(AF_UNIX, KIND, 0), peer, true);
    if (connect(m->lines->socket, (void *)&name, name_of(&theirs, &name)) ||
        !send_two(m->lines->socket, theirs.key, sizeof theirs.key, m->address, m->address_length))
        end_line(m, m->lines);
}

static bool send_frame(void *state, uint32_t peer, const weft_btl_header *header, const void *payload, size_t length) {
    module *m = state;
    line *l = m->lines;
    while (l && !(l->outgoing && l->peer == peer)) l = l->next;
    if (!l || l->socket < 0) return false;
    if (send_two(l->socket, header, sizeof *header, payload, length)) return true;
    if (errno == EAGAIN) epoll_ctl(m->epoll, EPOLL_CTL_MOD, l->socket, &(struct epoll_event){EPOLLIN | EPOLLOUT, {.ptr = l}});
    else end_line(m, l);
    return false;
}

/* Takes one packet from an incoming line, and says whether there was one. */
static bool receive(module *m, line *l, weft_btl_sink *sink) {
    ssize_t length = recv(l->socket, m->packet, sizeof m->packet, 0);
    size_t prefix = l->peer == WEFT_BTL_NO_PEER ? sizeof m->own.key : sizeof(weft_btl_header);
    if (length < 0 && errno == EAGAIN) return false;
    if (length < (ssize_t)prefix) return end_line(m, l), false;
    if (l->peer != WEFT_BTL_NO_PEER) sink->frame(sink, l->peer, (void *)m->packet, m->packet + prefix, length - prefix);
    else if (!memcmp(m->packet, m->own.key, prefix)) l->peer = sink->introduced(sink, m->packet + prefix, length - prefix);
    if (l->peer == WEFT_BTL_NO_PEER) end_line(m, l);
    return true;
}

static void accept_callers(module *m) {
    for (int socket; (socket = accept4(m->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;)
        add_line(m, socket, WEFT_BTL_NO_PEER, false);
}

/* What a peer sent before it went comes first, and may be on a line that we have yet to accept. */
static void report_failures(module *m, weft_btl_sink *sink) {
    accept_callers(m);
    for (line *l = m->lines; l; l = l->next)
        while (!l->outgoing && l->socket >= 0 && receive(m, l, sink)) {}
    for (line *l = m->lines; l;)
        if (l->outgoing && l->socket < 0) {
            sink->down(sink, l->peer, WEFT_BTL_PEER_GONE, "its socket has closed");
            quiesce(m, l->peer);
            l = m->lines;
        } else {
            l = l->next;
        }
    m->failed = false;
}

static bool poll_module(void *state, weft_btl_sink *sink) {
    module *m = state;
    struct epoll_event events[16];
    int count = epoll_wait(m->epoll, events, 16, 0);
    for (int i = 0; i < count; i++) {
        line *l = events[i].data.ptr;
        if (!l) accept_callers(m);
        else if (!l->outgoing) receive(m, l, sink);
        else if (events[i].events != EPOLLOUT) end_line(m, l);
        else epoll_ctl(m->epoll, EPOLL_CTL_MOD, l->socket, &(struct epoll_event){EPOLLIN, {.ptr = l}});
    }
    if (m->failed) return report_failures(m, sink), true;
    return count > 0;
}

static bool arm(void *state) { return !((module *)state)->failed; }

static const weft_btl_param params[] = {
    {"frame_size", "32k", "The most payload in one packet.", WEFT_BTL_SIZE, 256, LARGEST},
};

const weft_btl_component weft_btl_table = {
    .size = sizeof(weft_btl_component), .version = WEFT_BTL_VERSION,
    .name = "unix", .release = "1.0",
    .params = params, .param_count = sizeof params / sizeof *params,
    .open = open_module, .close = close_module, .start = start, .connect = dial,
    .send = send_frame, .poll = poll_module, .quiesce = quiesce, .arm = arm,
};
