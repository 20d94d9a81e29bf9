/* outstanding [requests]        2 ranks; default 100000
 *
 * Each rank has that many receives and sends outstanding, and rank 1 then stays away for a moment.
 * Prints by how many MiB rank 1 grew. */
#include "stress.h"

int main(int argc, char **argv) {
    start(&argc, &argv, MPI_THREAD_SINGLE, 2);
    int count = (int)argument(argc, argv, 1, 100000);
    int *numbers = allocate(2 * count * sizeof *numbers);
    MPI_Request *requests = allocate(2 * count * sizeof *requests);
    MPI_Barrier(MPI_COMM_WORLD);
    double before = proc_mib("/proc/self/status", "VmHWM:");
    for (int i = 0; i < 2 * count; i++) {
        numbers[i] = i;
        if (i < count) MPI_Irecv(numbers + i, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, requests + i);
        else MPI_Isend(numbers + i, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, requests + i);
    }
    if (rank == 1) pause_ms(500);
    MPI_Waitall(2 * count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++) REQUIRE(numbers[i] == count + i, "receive %d got %d", i, numbers[i]);
    if (rank == 1) printf("growth_mib %.0f\n", proc_mib("/proc/self/status", "VmHWM:") - before);
    MPI_Finalize();
    return 0;
}
