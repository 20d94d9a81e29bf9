/* Collectives of any number of ranks, in microseconds per call, for `crowds`. */
#include <mpi.h>
#include <stdio.h>

static double given[8192], taken[8192];

static void barrier(int count) {
    (void)count;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void allreduce(int count) { MPI_Allreduce(given, taken, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }

static void measure(const char *name, void (*call)(int), int count, int calls) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < calls / 10; i++) call(count);
    double began = MPI_Wtime();
    for (int i = 0; i < calls; i++) call(count);
    if (rank == 0) printf("%s %.1f\n", name, (MPI_Wtime() - began) / calls * 1e6);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    measure("barrier_us", barrier, 0, 2000);
    measure("allreduce_8_us", allreduce, 1, 2000);
    measure("allreduce_64k_us", allreduce, 8192, 400);
    MPI_Finalize();
    return 0;
}
