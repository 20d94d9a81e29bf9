/* Any number of ranks from 2. All exchange a message with all, and then ranks 0 and 1 play ping-pong, each on
 * a processor of its own, while the others sleep. Prints
 *   lat_8_ns        half a round trip, the median over batches
 *   memory_kib      what rank 0's memory grew by from before MPI_Init, with shared pages counted in proportion
 *   init_fini_ms    rank 0's time in MPI_Init and MPI_Finalize */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 101, TRIPS = 10000, PIECE = 1024 };

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static long own_kib(void) {
    long total = 0, kib;
    char line[128];
    FILE *rollup = fopen("/proc/self/smaps_rollup", "r");
    while (rollup && fgets(line, sizeof line, rollup))
        if (sscanf(line, "Pss_Anon: %ld", &kib) == 1 || sscanf(line, "Pss_Shmem: %ld", &kib) == 1) total += kib;
    return rollup && !fclose(rollup) ? total : -1;
}

static int by_value(const void *a, const void *b) { return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b); }

static double ping_pong(int rank) {
    double samples[BATCHES];
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(rank, &own);
    sched_setaffinity(0, sizeof own, &own);
    for (int batch = 0; batch < BATCHES; batch++) {
        double began = seconds();
        for (long trip = 0, word = 0; trip < TRIPS; trip++) {
            if (rank == 0) MPI_Send(&word, 1, MPI_LONG, 1, 0, MPI_COMM_WORLD);
            MPI_Recv(&word, 1, MPI_LONG, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (rank == 1) MPI_Send(&word, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD);
        }
        samples[batch] = (seconds() - began) / TRIPS / 2 * 1e9;
    }
    qsort(samples, BATCHES, sizeof *samples, by_value);
    return samples[BATCHES / 2];
}

int main(int argc, char **argv) {
    static char out[PIECE], in[PIECE];
    int rank, ranks;
    long before = own_kib();
    double began = seconds();
    MPI_Init(&argc, &argv);
    double inside = seconds() - began;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    /* Often enough to touch all of each ring. */
    for (int round = 0; round < 200; round++)
        for (int step = 1; step < ranks; step++)
            MPI_Sendrecv(out, round % 4 ? 256 : PIECE, MPI_BYTE, (rank + step) % ranks, 0, in, PIECE, MPI_BYTE, (rank + ranks - step) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    long grown = own_kib() - before;
    MPI_Barrier(MPI_COMM_WORLD);
    double latency = rank < 2 ? ping_pong(rank) : sleep(3);
    MPI_Barrier(MPI_COMM_WORLD);
    began = seconds();
    MPI_Finalize();
    if (rank == 0) printf("lat_8_ns %.0f\nmemory_kib %ld\ninit_fini_ms %.1f\n", latency, grown, (inside + seconds() - began) * 1e3);
    return 0;
}
