/* internal
 *
 * The collectives for which Open MPI uses tags far below zero: those of neighbourhoods, and a long run of
 * non-blocking ones, some of them outstanding across a neighbourhood's. */
#include "stress.h"

int main(int argc, char **argv) {
    start(&argc, &argv, MPI_THREAD_SINGLE, 3);
    int periodic = 1, left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &periodic, 0, &ring);
    for (int round = 0; round < 1500; round++) {
        int own[2] = {rank + round, -rank}, sum, got[2];
        MPI_Request summing;
        MPI_Iallreduce(own, &sum, 1, MPI_INT, MPI_SUM, ring, &summing);
        MPI_Neighbor_allgather(own, 1, MPI_INT, got, 1, MPI_INT, ring);
        REQUIRE(got[0] == left + round && got[1] == right + round, "gathered %d and %d", got[0], got[1]);
        MPI_Neighbor_alltoall(own, 1, MPI_INT, got, 1, MPI_INT, ring);
        REQUIRE(got[0] == -left && got[1] == right + round, "exchanged %d and %d", got[0], got[1]);
        MPI_Wait(&summing, MPI_STATUS_IGNORE);
        REQUIRE(sum == ranks * (ranks - 1) / 2 + ranks * round, "the sum is %d", sum);
    }
    if (rank == 0) puts("ok");
    MPI_Finalize();
    return 0;
}
