/* gatherings CASE
 *
 * What must hold of collectives beyond their results. Rank 0 prints "ok". */
#include "stress.h"
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* After these, a communicator has its segment. */
enum { WARM = 12, MIB = 1 << 20 };
/* In memory that cannot be written. */
static const int RANKS[] = {0, 1, 2, 3, 4, 5, 6, 7};

static void count_ranks(MPI_Comm comm, int times) {
    for (int i = 0; i < times; i++) {
        int sum = 1;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
        REQUIRE(sum == ranks, "the sum is %d", sum);
    }
}

/* Sums whose rounding depends on their order. Rank 0 prints a digest of them. */
static void bits(void) {
    static double given[MIB / 8], sums[MIB / 8];
    uint64_t digest = 0, highest;
    for (int count = 1; count <= MIB / 8; count *= 19) {
        uint64_t first = 0;
        for (int i = 0; i < count; i++) given[i] = (double)(int64_t)mix(rank * MIB + i) / (mix(i + rank) % 1000 + 1);
        for (int turn = 0; turn < WARM; turn++) {
            MPI_Request request;
            pause_ms(mix(clock()) % 2);
            if (turn % 2) MPI_Allreduce(given, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            else MPI_Iallreduce(given, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
            uint64_t now = 0, word;
            for (int i = 0; i < count; i++) memcpy(&word, &sums[i], 8), now = mix(now + word);
            REQUIRE(!turn || now == first, "call %d of %d elements gave other bits", turn, count);
            first = now;
        }
        digest = mix(digest + first) >> 24;
    }
    MPI_Allreduce(&digest, &highest, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
    REQUIRE(digest == highest, "the ranks have other bits");
    if (rank == 0) printf("digest %lu\n", (unsigned long)digest);
}

static void many(void) {
    enum { MADE = 100000 };
    static MPI_Comm comms[MADE];
    for (int i = 0; i < MADE; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        count_ranks(comms[i], i % 100 ? 1 : WARM);
    }
    if (rank == 0) printf("shared_mib %.0f\n", proc_mib("/proc/self/status", "RssShmem:"));
    for (int i = 0; i < MADE; i++) MPI_Comm_free(&comms[i]);
}

/* The last rank dies. Every other one must fail, whether it blocks or not. */
static void dead(void) {
    MPI_Request request;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    count_ranks(MPI_COMM_WORLD, WARM);
    for (int i = 0; i < WARM; i++) MPI_Ibarrier(MPI_COMM_WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == ranks - 1) pause_ms(200), raise(SIGKILL);
    int sum = 1;
    REQUIRE(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) != MPI_SUCCESS, "an allreduce succeeded");
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    REQUIRE(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS, "a barrier succeeded");
    printf("rank %d ok\n", rank);
    pause_ms(1000);
    _Exit(0);
}

/* The others wait a second for the last rank. */
static void late(void) {
    count_ranks(MPI_COMM_WORLD, WARM);
    clock_t began = clock();
    if (rank == ranks - 1) pause_ms(1000);
    count_ranks(MPI_COMM_WORLD, 1);
    if (rank == 0) printf("waiting_cpu_ms %ld\n", (clock() - began) / 1000);
}

static void *count_on(void *comm) {
    for (int i = 0; i < 100; i++) {
        MPI_Request request;
        MPI_Ibarrier(*(MPI_Comm *)comm, &request);
        count_ranks(*(MPI_Comm *)comm, 2);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static void threads(void) {
    MPI_Comm comms[3];
    pthread_t all[3];
    for (int i = 0; i < 3; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]), pthread_create(&all[i], NULL, count_on, &comms[i]);
    for (int i = 0; i < 3; i++) pthread_join(all[i], NULL), MPI_Comm_free(&comms[i]);
}

/* A collective must move while a rank waits for something else, and outlive its communicator's handle and its type. */
static void behind(void) {
    static int numbers[MIB];
    for (int turn = 0; turn < WARM; turn++) {
        MPI_Comm comm;
        MPI_Datatype evens;
        MPI_Request requests[2];
        MPI_Comm_idup(MPI_COMM_WORLD, &comm, &requests[0]);
        count_ranks(MPI_COMM_WORLD, 2);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Type_vector(MIB / 2, 1, 2, MPI_INT, &evens), MPI_Type_commit(&evens);
        numbers[MIB - 2] = rank ? -1 : turn;
        MPI_Ibarrier(comm, &requests[0]);
        MPI_Ibcast(numbers, 1, evens, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Type_free(&evens), MPI_Comm_free(&comm);
        if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        REQUIRE(numbers[MIB - 2] == turn, "the broadcast gave %d", numbers[MIB - 2]);
    }
}

/* MPI forbids these, but Open MPI's own collectives let programs get away with them. */
static void sloppy(void) {
    static int room[MIB];
    for (int turn = 0; turn < WARM; turn++) {
        room[0] = rank ? -1 : turn;
        MPI_Bcast(room, rank ? MIB : turn % 2 ? 1 : 16384, MPI_INT, 0, MPI_COMM_WORLD);
        REQUIRE(room[0] == turn, "a broadcast into more room gave %d", room[0]);
        MPI_Gather(&rank, 1, MPI_INT, room, 3, MPI_INT, 0, MPI_COMM_WORLD);
        REQUIRE(rank || room[3 * (ranks - 1)] == ranks - 1, "a gather into more room missed its place");
        MPI_Scatter(RANKS, 1, MPI_INT, room, 2, MPI_INT, 0, MPI_COMM_WORLD);
        REQUIRE(room[0] == rank, "a scatter into more room gave %d", room[0]);
    }
}

static void constant(void) {
    int own = 0;
    MPI_Scatter(RANKS, 1, MPI_INT, rank ? &own : MPI_IN_PLACE, 1, MPI_INT, 0, MPI_COMM_WORLD);
    REQUIRE(own == rank, "the scatter gave %d", own);
}

/* Runs of 7 ints lie across the ends of slots. Ranks take turns at having no gaps, and at having more room than is sent. */
static void spaced(void) {
    enum { RUN = 7, STRIDE = 10, RUNS = 5000, HOLE = -1 };
    static int room[2 * RUNS * STRIDE];
    MPI_Datatype exact, longer;
    MPI_Type_vector(RUNS, RUN, STRIDE, MPI_INT, &exact), MPI_Type_commit(&exact);
    MPI_Type_vector(2 * RUNS, RUN, STRIDE, MPI_INT, &longer), MPI_Type_commit(&longer);
    count_ranks(MPI_COMM_WORLD, WARM);
    for (int turn = 0; turn < 3 * ranks; turn++) {
        int root = turn % ranks, way = (rank + turn / ranks) % 3, stride = way ? STRIDE : RUN;
        for (int i = 0; i < 2 * RUNS * STRIDE; i++) room[i] = rank == root ? i / stride * RUN + i % stride + turn : HOLE;
        MPI_Bcast(room, way ? 1 : RUNS * RUN, !way ? MPI_INT : way == 1 || rank == root ? exact : longer, root, MPI_COMM_WORLD);
        for (int i = 0; i < 2 * RUNS * STRIDE && rank != root; i++) {
            int wanted = i % stride < RUN && i / stride < RUNS ? i / stride * RUN + i % stride + turn : HOLE;
            REQUIRE(room[i] == wanted, "in turn %d, int %d is %d", turn, i, room[i]);
        }
    }
}

static int pulls;

/* Takes the place of the C library's, to count the copies that this rank makes out of another's memory. */
ssize_t process_vm_readv(pid_t pid, const struct iovec *own, unsigned long owns, const struct iovec *other, unsigned long others,
                         unsigned long flags) {
    pulls++;
    return syscall(SYS_process_vm_readv, pid, own, owns, other, others, flags);
}

/* Blocks that would be eager messages, if each rank had a core. Rank 0 prints how many it has pulled. */
static void middling(void) {
    enum { BLOCK = 20 << 10 };
    static char given[8 * BLOCK], taken[BLOCK];
    for (int turn = 0; turn < 400; turn++) {
        count_ranks(MPI_COMM_WORLD, 1);
        memset(given, turn, sizeof given);
        MPI_Scatter(given, BLOCK, MPI_BYTE, taken, BLOCK, MPI_BYTE, turn % ranks, MPI_COMM_WORLD);
        REQUIRE(!memcmp(given, taken, BLOCK), "the scatter gave other bytes in turn %d", turn);
    }
    if (rank == 0) printf("pulls %d\n", pulls);
}

static void traffic(void) {
    static double sums[MIB / 8];
    for (int turn = 0; turn < 40; turn++) MPI_Allreduce(MPI_IN_PLACE, sums, MIB / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } CASES[] = {{"bits", bits},       {"many", many},     {"dead", dead},     {"late", late},
                 {"threads", threads}, {"behind", behind}, {"sloppy", sloppy}, {"traffic", traffic},
                 {"constant", constant}, {"spaced", spaced}, {"middling", middling}};
    size_t chosen = 0, count = sizeof CASES / sizeof *CASES;
    while (chosen < count && strcmp(CASES[chosen].name, argc > 1 ? argv[1] : "")) chosen++;
    start(&argc, &argv, chosen < count && CASES[chosen].run == threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, 2);
    REQUIRE(chosen < count, "there is no such case");
    CASES[chosen].run();
    if (rank == 0) puts("ok");
    MPI_Finalize();
    return 0;
}
