/* comings CASE [ARGUMENT]
 *
 * The ways in which processes arrive and leave. Each case prints "ok" from one process.
 *   spawn HOST    a job starts two workers on HOST; all of them merge, and talk
 *   bridge HOST   only rank 0 starts a worker on HOST, and the other ranks meet that through MPI_Intercomm_create
 *   accept, connect   two jobs meet through the port in the file "port"
 *   listen, join HOST   two jobs of one rank meet through a socket
 *   leave         a worker disconnects and then dies, which a receive on another communicator must not notice
 *   desert        a worker dies before anything waits for it; waits for any source on its communicator fail
 * The last two need --mca orte_allowed_exit_without_sync 1. */
#include "stress.h"
#include <netdb.h>
#include <unistd.h>

enum { BYTES = 300000 };
static char **arguments;
static MPI_Comm parent;

static MPI_Comm spawn(int count, const char *host, MPI_Comm from) {
    MPI_Comm workers;
    MPI_Info where;
    if (parent != MPI_COMM_NULL) return parent;
    MPI_Info_create(&where);
    if (host) MPI_Info_set(where, "host", host);
    MPI_Comm_spawn(arguments[0], arguments + 1, count, where, 0, from, &workers, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&where);
    return workers;
}

/* Every process of both sides sends a checked message to every other. */
static void talk(MPI_Comm inter, int is_second) {
    static char out[BYTES], in[BYTES];
    MPI_Comm all;
    int me, size;
    MPI_Intercomm_merge(inter, is_second, &all);
    MPI_Comm_rank(all, &me), MPI_Comm_size(all, &size);
    fill(out, BYTES, me);
    for (int step = 1; step < size; step++) {
        int from = (me + size - step) % size;
        MPI_Sendrecv(out, BYTES, MPI_BYTE, (me + step) % size, 0, in, BYTES, MPI_BYTE, from, 0, all, MPI_STATUS_IGNORE);
        REQUIRE(holds(in, BYTES, from), "wrong bytes from %d", from);
    }
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&inter);
    if (me == 0) puts("ok");
}

static void spawned(void) { talk(spawn(2, arguments[2], MPI_COMM_WORLD), parent != MPI_COMM_NULL); }

static void bridge(void) {
    MPI_Comm pair = MPI_COMM_NULL, leaders = MPI_COMM_NULL, inter;
    int is_worker = parent != MPI_COMM_NULL;
    if (rank == 0) pair = spawn(1, arguments[2], MPI_COMM_SELF), MPI_Intercomm_merge(pair, is_worker, &leaders);
    MPI_Intercomm_create(MPI_COMM_WORLD, 0, leaders, !is_worker, 0, &inter);
    talk(inter, is_worker);
    if (rank == 0) MPI_Comm_free(&leaders), MPI_Comm_disconnect(&pair);
}

static void accepted(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        REQUIRE(!symlink(port, "port"), "cannot write the port down");
    }
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
    talk(inter, 0);
}

static void connected(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    while (readlink("port", port, sizeof port - 1) < 0) pause_ms(10);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
    talk(inter, 1);
}

static void joined(void) {
    struct addrinfo *place, hints = {.ai_family = AF_INET, .ai_flags = AI_PASSIVE};
    int line = socket(AF_INET, SOCK_STREAM, 0), calls = arguments[2] != NULL;
    MPI_Comm inter;
    REQUIRE(!getaddrinfo(arguments[2], "7000", &hints, &place), "no such host");
    while (calls && connect(line, place->ai_addr, place->ai_addrlen)) pause_ms(10);
    REQUIRE(calls || (!bind(line, place->ai_addr, place->ai_addrlen) && !listen(line, 1)), "cannot listen");
    MPI_Comm_join(calls ? line : accept(line, NULL, NULL), &inter);
    talk(inter, calls);
}

static void leave(void) {
    MPI_Comm inter = spawn(1, NULL, MPI_COMM_SELF);
    MPI_Request request;
    int sent = 42, got = 0, done = 0;
    MPI_Barrier(inter);
    MPI_Comm_disconnect(&inter);
    if (parent != MPI_COMM_NULL) pause_ms(200), _exit(0);
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    for (int i = 0; i < 1500 && !done; i++) MPI_Test(&request, &done, MPI_STATUS_IGNORE), pause_ms(1);
    MPI_Send(&sent, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(!done && got == sent, "the receive ended early");
    puts("ok");
}

static void desert(void) {
    MPI_Comm inter = spawn(2, NULL, MPI_COMM_SELF);
    MPI_Request request;
    if (parent != MPI_COMM_NULL) _exit(0);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    for (int turn = 0; turn < 3; turn++)
        REQUIRE(MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, inter, MPI_STATUS_IGNORE), "the receive succeeded");
    REQUIRE(MPI_Probe(MPI_ANY_SOURCE, 0, inter, MPI_STATUS_IGNORE), "the probe succeeded");
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, inter, &request);
    REQUIRE(MPI_Wait(&request, MPI_STATUS_IGNORE), "the wait succeeded");
    puts("ok");
    _exit(0);
}

int main(int argc, char **argv) {
    static const struct { const char *name; void (*run)(void); } cases[] = {
        {"spawn", spawned}, {"bridge", bridge}, {"accept", accepted}, {"connect", connected}, {"listen", joined},
        {"join", joined}, {"leave", leave}, {"desert", desert}, {NULL, NULL},
    };
    start(&argc, &argv, MPI_THREAD_SINGLE, 1);
    arguments = argv;
    MPI_Comm_get_parent(&parent);
    size_t i = 0;
    while (argc > 1 && cases[i].name && strcmp(cases[i].name, argv[1])) i++;
    REQUIRE(argc > 1 && cases[i].name, "name one case");
    cases[i].run();
    MPI_Finalize();
    return 0;
}
