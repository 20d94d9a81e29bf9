/* mixture SEED SECONDS        2 ranks or more
 *
 * Messages, accesses to two windows and collectives, all under way at once and all checked. Their sizes are random, up
 * to 2 MiB. Rank 0 prints the number of rounds. */
#include "stress.h"
#include <stddef.h>

enum { LARGEST = 2 << 20, WORDS = LARGEST / 8, WINDOWS = 2 };
#define WORLD MPI_COMM_WORLD

typedef struct {
    long tickets;
    char block[LARGEST];
} exposed;

static uint64_t seed;
static MPI_Win windows[WINDOWS];
static char sent[LARGEST], received[LARGEST], put[LARGEST], got[LARGEST], spread[LARGEST];
static uint64_t terms[WORDS], sums[WORDS];

/* What every rank knows of one transfer. */
static uint64_t key_of(long round, int use, int owner) { return mix(seed + 1000003 * round + 1009 * use + owner); }

static int size_of(uint64_t key) { return 1 + (key >> 8) % (1 << key % 22); }

/* Puts a block, reads it back and draws a ticket. Each target has one origin in a round. */
static void use_window(MPI_Win window, uint64_t key, int target, long draws_before) {
    int bytes = size_of(key);
    long one = 1, ticket;
    fill(put, bytes, key);
    MPI_Win_lock(key & 1 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, window);
    MPI_Put(put, bytes, MPI_BYTE, target, offsetof(exposed, block), bytes, MPI_BYTE, window);
    MPI_Fetch_and_op(&one, &ticket, MPI_LONG, target, offsetof(exposed, tickets), MPI_SUM, window);
    MPI_Win_flush(target, window);
    MPI_Get(got, bytes, MPI_BYTE, target, offsetof(exposed, block), bytes, MPI_BYTE, window);
    MPI_Win_unlock(target, window);
    REQUIRE(holds(got, bytes, key), "a block of %d bytes came back wrong", bytes);
    REQUIRE(ticket == draws_before, "drew ticket %ld, not %ld", ticket, draws_before);
}

static void run_round(long round) {
    int distance = 1 + key_of(round, 0, 0) % (ranks - 1), root = round % ranks;
    int to = (rank + distance) % ranks, from = (rank + ranks - distance) % ranks;
    uint64_t own = key_of(round, 1, rank), theirs = key_of(round, 1, from);
    uint64_t summed = key_of(round, 2, 0), broadcast = key_of(round, 3, 0);
    int words = (size_of(summed) + 7) / 8;
    MPI_Request requests[3];

    fill(sent, size_of(own), own);
    for (int i = 0; i < words; i++) terms[i] = (summed + i) * (rank + 1);
    MPI_Irecv(received, size_of(theirs), MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, &requests[0]);
    MPI_Isend(sent, size_of(own), MPI_BYTE, to, 0, WORLD, &requests[1]);
    MPI_Iallreduce(terms, sums, words, MPI_UINT64_T, MPI_SUM, WORLD, &requests[2]);
    for (int i = 0; i < WINDOWS; i++) use_window(windows[i], key_of(round, 4 + i, rank), to, round);
    if (rank == root) fill(spread, size_of(broadcast), broadcast);
    MPI_Bcast(spread, size_of(broadcast), MPI_BYTE, root, WORLD);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);

    REQUIRE(holds(received, size_of(theirs), theirs), "round %ld: a wrong message", round);
    REQUIRE(holds(spread, size_of(broadcast), broadcast), "round %ld: a wrong broadcast", round);
    for (int i = 0; i < words; i++)
        REQUIRE(sums[i] == (summed + i) * (ranks * (ranks + 1) / 2), "round %ld: a wrong sum", round);
}

int main(int argc, char **argv) {
    start(&argc, &argv, MPI_THREAD_SINGLE, 2);
    seed = mix(argument(argc, argv, 1, 1));
    long seconds = argument(argc, argv, 2, 1), round = 0;
    static exposed own;
    exposed *allocated;
    MPI_Win_create(&own, sizeof own, 1, MPI_INFO_NULL, WORLD, &windows[0]);
    MPI_Win_allocate(sizeof own, 1, MPI_INFO_NULL, WORLD, &allocated, &windows[1]);
    memset(allocated, 0, sizeof own);
    MPI_Barrier(WORLD);
    double began = MPI_Wtime();
    for (int goes_on = 1; goes_on; MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_MIN, WORLD)) {
        run_round(round++);
        goes_on = MPI_Wtime() - began < seconds;
    }
    if (rank == 0) printf("rounds %ld\n", round);
    for (int i = 0; i < WINDOWS; i++) MPI_Win_free(&windows[i]);
    MPI_Finalize();
    return 0;
}
