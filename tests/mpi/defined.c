/* defined        2 ranks
 *
 * Receives into fresh memory and branches on every byte, for a memory checker to watch. Prints "ok". */
#include "stress.h"

int main(int argc, char **argv) {
    start(&argc, &argv, MPI_THREAD_SINGLE, 2);
    for (int turn = 0; turn < 12; turn++) {
        size_t bytes = turn % 2 ? 1 << 20 : 100000;
        char *data = allocate(bytes);
        if (rank == 0) fill(data, bytes, turn), MPI_Send(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        if (rank == 1) MPI_Recv(data, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        REQUIRE(holds(data, bytes, turn), "wrong bytes");
        free(data);
    }
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}
