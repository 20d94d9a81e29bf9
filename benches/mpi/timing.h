/* Starting a pair of ranks, and the median time of a round. */
#include "row.h"
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 15, ARENA = 64 << 20 };
static const double BATCH_SECONDS = 0.004;
static int rank;

typedef void (*round_fn)(size_t bytes, uint64_t turn);

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double time_batch(round_fn round, size_t bytes, long rounds) {
    static uint64_t turn;
    double start = MPI_Wtime();
    for (long i = 0; i < rounds; i++) round(bytes, ++turn);
    return (MPI_Wtime() - start) / rounds;
}

static double seconds_per_round(round_fn round, size_t bytes) {
    long rounds = 2;
    for (int pass = 0; pass < 3; pass++) {
        rounds = 1 + (long)(BATCH_SECONDS / time_batch(round, bytes, rounds));
        MPI_Bcast(&rounds, 1, MPI_LONG, 0, MPI_COMM_WORLD);
    }
    double samples[BATCHES];
    for (int i = 0; i < BATCHES; i++) samples[i] = time_batch(round, bytes, rounds);
    qsort(samples, BATCHES, sizeof *samples, by_value);
    return samples[BATCHES / 2];
}

static void begin_pair(int *argc, char ***argv, char **outbox, char **inbox) {
    int size;
    MPI_Init(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    *outbox = aligned_alloc(4096, ARENA);
    *inbox = aligned_alloc(4096, ARENA);
    if (size != 2 || !*outbox || !*inbox) {
        fprintf(stderr, "this needs exactly 2 ranks and 128 MiB each\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    memset(*outbox, 1, ARENA);
    memset(*inbox, 2, ARENA);
    begin_rows();
}
