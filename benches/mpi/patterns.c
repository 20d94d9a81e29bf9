/* What programs do besides ping-pong, between 2 ranks. Every row is ns per round.
 *   exchange_*   both ranks send and receive at once
 *   odd_*        a round trip of an odd size between unaligned buffers
 *   strided_*    a round trip of 64-byte blocks that lie 128 bytes apart
 *   wild_*       a round trip received with MPI_ANY_SOURCE and MPI_ANY_TAG
 *   ssend_*      a round trip of synchronous sends
 *   and three collectives */
#include "timing.h"

enum { ARENA = 4 << 20 };
static char *outbox, *inbox;
static MPI_Datatype blocks;

static void exchange(size_t bytes, uint64_t turn) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    outbox[0] = (char)turn;
    MPI_Irecv(inbox, (int)bytes, MPI_BYTE, !rank, 1, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(outbox, (int)bytes, MPI_BYTE, !rank, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
}

static void round_trip(int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm), int offset, size_t count, MPI_Datatype type, int any) {
    MPI_Status status;
    if (rank == 0) send(outbox + offset, (int)count, type, 1, 1, MPI_COMM_WORLD);
    MPI_Recv(inbox + 3 * offset, (int)count, type, any ? MPI_ANY_SOURCE : !rank, any ? MPI_ANY_TAG : 1, MPI_COMM_WORLD, &status);
    if (rank == 1) send(outbox + offset, (int)count, type, 0, 1, MPI_COMM_WORLD);
}

#define ROUND(name, call) static void name(size_t bytes, uint64_t turn) { outbox[0] = (char)turn, call; }
ROUND(odd, round_trip(MPI_Send, 1, bytes, MPI_BYTE, 0))
ROUND(strided, round_trip(MPI_Send, 0, bytes / 64, blocks, 0))
ROUND(wild, round_trip(MPI_Send, 0, bytes, MPI_BYTE, 1))
ROUND(ssend, round_trip(MPI_Ssend, 0, bytes, MPI_BYTE, 0))
ROUND(allreduce, MPI_Allreduce(outbox, inbox, (int)bytes / 8, MPI_LONG, MPI_BXOR, MPI_COMM_WORLD))
ROUND(bcast, MPI_Bcast(outbox, (int)bytes, MPI_BYTE, turn % 2, MPI_COMM_WORLD))
ROUND(alltoall, MPI_Alltoall(outbox, (int)bytes, MPI_BYTE, inbox, (int)bytes, MPI_BYTE, MPI_COMM_WORLD))

int main(int argc, char **argv) {
    MPI_Datatype block;
    start(&argc, &argv, MPI_THREAD_SINGLE);
    outbox = arena(ARENA, 1), inbox = arena(ARENA, 2);
    begin_rows();
    MPI_Type_contiguous(64, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, 128, &blocks);
    MPI_Type_commit(&blocks);
    ROW(exchange, 8), ROW(exchange, 4099), ROW(exchange, 100003), ROW(exchange, 1048576);
    ROW(odd, 33), ROW(odd, 1001), ROW(odd, 20001), ROW(odd, 300007);
    ROW(strided, 4096), ROW(strided, 262144), ROW(wild, 8), ROW(wild, 4096), ROW(ssend, 8);
    ROW(allreduce, 8), ROW(allreduce, 65536), ROW(bcast, 16384), ROW(alltoall, 16384);
    end_rows();
    MPI_Type_free(&block), MPI_Type_free(&blocks);
    MPI_Finalize();
    return 0;
}
