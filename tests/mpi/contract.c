/* contract CASE        2 ranks
 *
 * What a PML owes to MPI beyond matching. Prints "ok" from rank 0.
 *   bsend      the attached buffer limits buffered sends, and frees up as they are received
 *   intercomm  ranks in statuses and destinations are those of the remote group
 *   connect    two halves of the job join through a port, and talk
 *   strided    types whose elements straddle pieces arrive whole
 *   shapes     regular and nearly regular types move the same bytes as MPI_Pack and MPI_Unpack
 *   fork       a child that exits, or that lingers, harms nothing
 *   window     a rank that is blocked in a receive still serves a window, and never sleeps meanwhile
 *   callback   freeing a request runs its type's attribute callback, which may send and receive
 *   tests      after any number of vain tests, the first one after a message has come finds it
 *   death      rank 1 is killed; rank 0's requests fail (run with --enable-recovery) */
#include "stress.h"
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGE = 1 << 20 };
static char data[LARGE];

static int class_of(int error) { return MPI_Error_class(error, &error), error; }

static void exchange(MPI_Comm comm, int peer, int key) {
    static char got[LARGE];
    MPI_Status status;
    fill(data, LARGE, key + rank);
    MPI_Sendrecv(data, LARGE, MPI_BYTE, peer, 1, got, LARGE, MPI_BYTE, MPI_ANY_SOURCE, 1, comm, &status);
    REQUIRE(status.MPI_SOURCE == peer && holds(got, LARGE, key + !rank), "wrong message from %d", status.MPI_SOURCE);
}

static void bsend(void) {
    static char pool[LARGE + MPI_BSEND_OVERHEAD];
    void *detached;
    int size;
    if (rank == 0) {
        REQUIRE(class_of(MPI_Bsend(data, 8, MPI_BYTE, 1, 1, MPI_COMM_WORLD)) == MPI_ERR_BUFFER, "no buffer is attached");
        MPI_Buffer_attach(pool, sizeof pool);
    }
    for (int turn = 0; turn < 3; turn++) {
        if (rank == 0) {
            fill(data, LARGE, turn);
            REQUIRE(!MPI_Bsend(data, LARGE, MPI_BYTE, 1, 1, MPI_COMM_WORLD), "the buffer has room in turn %d", turn);
            memset(data, 0, LARGE);
            REQUIRE(class_of(MPI_Bsend(data, LARGE, MPI_BYTE, 1, 1, MPI_COMM_WORLD)) == MPI_ERR_BUFFER, "the buffer is full");
        }
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1) MPI_Recv(data, LARGE, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        REQUIRE(rank == 0 || holds(data, LARGE, turn), "wrong bytes");
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (rank == 0) MPI_Buffer_detach(&detached, &size);
}

static void intercomm(void) {
    MPI_Comm inter;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, !rank, 5, &inter);
    exchange(inter, 0, 10);
    MPI_Comm_free(&inter);
}

static void connect_halves(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    REQUIRE(!(rank ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), "cannot join");
    exchange(inter, 0, 20);
    MPI_Comm_disconnect(&inter);
}

static void strided(void) {
    enum { COUNT = 50000 };
    static struct { double number; char letter; } items[COUNT];
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &type);
    MPI_Type_commit(&type);
    for (int count = 5; count <= COUNT; count *= 10) {
        for (int i = 0; i < count; i++) items[i].number = rank ? 0 : i + 0.1, items[i].letter = rank ? 0 : (char)i;
        MPI_Bcast(items, count, type, 0, MPI_COMM_WORLD);
        for (int i = 0; i < count; i++) REQUIRE(items[i].number == i + 0.1 && items[i].letter == (char)i, "item %d of %d", i, count);
    }
    MPI_Type_free(&type);
}

/* Sends `count` of `type` to be received as bytes, and all but the last byte back into that type. */
static void compare_with_pack(MPI_Datatype type, int count) {
    static char packed[LARGE], got[LARGE], wanted[LARGE];
    char *middle = data + LARGE / 2;
    int bytes = 0;
    MPI_Type_commit(&type);
    fill(data, LARGE, count);
    MPI_Pack(middle, count, type, packed, LARGE, &bytes, MPI_COMM_SELF);
    MPI_Sendrecv(middle, count, type, !rank, 1, got, bytes, MPI_PACKED, !rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    REQUIRE(!memcmp(got, packed, bytes), "%d items of %d bytes in all were packed wrongly", count, bytes);

    memset(got, 7, LARGE), memset(wanted, 7, LARGE), memset(packed + bytes - 1, 7, 1);
    MPI_Unpack(packed, bytes, &(int){0}, wanted + LARGE / 2, count, type, MPI_COMM_SELF);
    MPI_Sendrecv(packed, bytes - 1, MPI_PACKED, !rank, 1, got + LARGE / 2, count, type, !rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    REQUIRE(!memcmp(got, wanted, LARGE), "%d items of %d bytes in all were unpacked wrongly", count, bytes);
    MPI_Type_free(&type);
}

static void shapes(void) {
    static const int blocks[] = {1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 63, 64, 65, 128, 129, 5000};
    MPI_Datatype inner, type;
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        int block = blocks[i], stride = block + 3, many = 150000 / stride;
        for (int sign = -1; sign <= 1; sign += 2) {
            MPI_Type_vector(many, block, sign * stride, MPI_BYTE, &type), compare_with_pack(type, 1);
            MPI_Type_vector(5, block, sign * stride, MPI_BYTE, &type), compare_with_pack(type, 3);
            MPI_Type_create_hindexed(1, &block, (MPI_Aint[]){5}, MPI_BYTE, &inner);
            MPI_Type_create_resized(inner, 0, sign * stride, &type), compare_with_pack(type, many);
            MPI_Type_free(&inner), MPI_Type_vector(5, block, sign * stride, MPI_BYTE, &inner);
            MPI_Type_create_resized(inner, 0, 5 * sign * stride, &type), compare_with_pack(type, many / 5);
            MPI_Type_free(&inner);
        }
        MPI_Type_create_subarray(2, (int[]){9, block + 2}, (int[]){4, block}, (int[]){3, 1}, MPI_ORDER_C, MPI_INT, &type);
        compare_with_pack(type, 1);
    }
}

static void forked(void) {
    exchange(MPI_COMM_WORLD, !rank, 30);
    pid_t brief = fork();
    if (!brief) exit(0);
    pid_t lingering = fork();
    if (!lingering) pause(), _exit(0);
    waitpid(brief, NULL, 0);
    exchange(MPI_COMM_WORLD, !rank, 40);
    kill(lingering, SIGKILL), waitpid(lingering, NULL, 0);
}

static long sleeps(void) {
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage), usage.ru_nvcsw;
}

static void window(void) {
    long *counter, one = 1, seen = -1;
    MPI_Win win;
    MPI_Win_create(counter = calloc(1, sizeof *counter), sizeof *counter, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    long before = sleeps();
    if (rank == 0) {
        pause_ms(300);
        for (int i = 0; i < 200; i++) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
            MPI_Fetch_and_op(&one, &seen, MPI_LONG, 1, 0, MPI_SUM, win);
            MPI_Win_unlock(1, win);
        }
    }
    MPI_Bcast(&seen, 1, MPI_LONG, 0, MPI_COMM_WORLD);
    REQUIRE(seen == 199, "the counter reached %ld", seen);
    /* The process's other threads sleep a few times. */
    REQUIRE(rank == 0 || sleeps() - before < 100, "the target slept %ld times", sleeps() - before);
    MPI_Win_free(&win), free(counter);
}

static int exchange_on_delete(MPI_Datatype type, int key, void *calls, void *extra) {
    (void)type, (void)key, (void)extra;
    exchange(MPI_COMM_WORLD, !rank, 5);
    ++*(int *)calls;
    return MPI_SUCCESS;
}

static void *probe_once(void *found) {
    MPI_Iprobe(MPI_ANY_SOURCE, 9, MPI_COMM_WORLD, found, MPI_STATUS_IGNORE);
    return NULL;
}

static void callback(void) {
    MPI_Datatype type;
    MPI_Request request;
    pthread_t second;
    int key, found, calls = 0;
    /* Locks may cost nothing until a second thread has called. */
    pthread_create(&second, NULL, probe_once, &found);
    probe_once(&key);
    pthread_join(second, NULL);
    MPI_Type_vector(4, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, exchange_on_delete, &key, NULL);
    MPI_Type_set_attr(type, key, &calls);
    MPI_Send_init(data, 1, type, !rank, 2, MPI_COMM_WORLD, &request);
    MPI_Type_free(&type);
    MPI_Request_free(&request);
    REQUIRE(calls == 1, "the callback ran %d times", calls);
}

static void death(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (rank == 0) {
        MPI_Isend(data, LARGE, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(NULL, 0, MPI_BYTE, 1, 2, MPI_COMM_WORLD, &requests[1]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) raise(SIGKILL);
    REQUIRE(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS && statuses[0].MPI_ERROR == MPI_ERR_OTHER, "the send did not fail");
    REQUIRE(MPI_Recv(NULL, 0, MPI_BYTE, 1, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE) == MPI_ERR_OTHER, "the receive did not fail");
    puts("ok");
    _exit(0);
}

/* The ranks tell each other through a file, of which Weftline knows nothing. */
static void tests(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    for (int vain = 0; vain < 200; vain += 7) {
        int value = vain, has_come = 0;
        if (rank == 0) {
            while (unlink("idle")) pause_ms(1);
            MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
            fclose(fopen("sent", "w"));
            continue;
        }
        MPI_Request request;
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        for (int i = 0; i < vain; i++) MPI_Test(&request, &has_come, MPI_STATUS_IGNORE);
        fclose(fopen("idle", "w"));
        while (unlink("sent")) pause_ms(1);
        MPI_Test(&request, &has_come, MPI_STATUS_IGNORE);
        REQUIRE(has_come && value == vain, "a message was not seen after %d vain tests", vain);
    }
}

int main(int argc, char **argv) {
    static const struct { const char *name; void (*run)(void); } cases[] = {
        {"bsend", bsend}, {"intercomm", intercomm}, {"connect", connect_halves}, {"strided", strided},
        {"shapes", shapes}, {"fork", forked}, {"window", window}, {"callback", callback}, {"tests", tests},
        {"death", death}, {NULL, NULL},
    };
    int is_threaded = argc == 2 && !strcmp(argv[1], "callback");
    start(&argc, &argv, is_threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, 2);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    size_t i = 0;
    while (argc == 2 && cases[i].name && strcmp(cases[i].name, argv[1])) i++;
    REQUIRE(argc == 2 && cases[i].name, "name one case");
    cases[i].run();
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}
