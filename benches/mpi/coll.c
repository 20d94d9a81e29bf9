/* Collectives of two ranks, in ns per call, by the bytes that each gives. Each round writes its input and checks its
 * result, and the ranks take turns as the root, so one call cannot hide behind the next. */
#include "timing.h"

static double *given, *taken;

static double number(uint64_t turn, int of) { return turn % 4096 + of * 0.5; }

static int write_all(double *buffer, size_t bytes, uint64_t turn) {
    int count = bytes / sizeof *buffer;
    for (int i = 0; i < count; i++) buffer[i] = number(turn, rank);
    return count;
}

static void expect(int block, int count, double wanted) {
    const double *first = taken + block * count;
    require(first[0] == wanted && first[count / 2] == wanted && first[count - 1] == wanted, "a wrong result", count * sizeof *first);
}

static void expect_both(int count, uint64_t turn) {
    expect(0, count, number(turn, 0));
    expect(1, count, number(turn, 1));
}

static void barrier(size_t bytes, uint64_t turn) {
    (void)bytes, (void)turn;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void bcast(size_t bytes, uint64_t turn) {
    int root = turn % 2, count = bytes / sizeof *taken;
    if (rank == root) write_all(taken, bytes, turn);
    MPI_Bcast(taken, count, MPI_DOUBLE, root, MPI_COMM_WORLD);
    expect(0, count, number(turn, root));
}

static void reduce(size_t bytes, uint64_t turn) {
    int root = turn % 2, count = write_all(given, bytes, turn);
    MPI_Reduce(given, taken, count, MPI_DOUBLE, MPI_MAX, root, MPI_COMM_WORLD);
    if (rank == root) expect(0, count, number(turn, 1));
}

static void allreduce(size_t bytes, uint64_t turn) {
    int count = write_all(given, bytes, turn);
    MPI_Allreduce(given, taken, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    expect(0, count, number(turn, 0) + number(turn, 1));
}

static void iallreduce(size_t bytes, uint64_t turn) {
    MPI_Request request;
    int count = write_all(taken, bytes, turn);
    MPI_Iallreduce(MPI_IN_PLACE, taken, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect(0, count, number(turn, 0) + number(turn, 1));
}

static void allgather(size_t bytes, uint64_t turn) {
    int count = write_all(given, bytes, turn);
    MPI_Allgather(given, count, MPI_DOUBLE, taken, count, MPI_DOUBLE, MPI_COMM_WORLD);
    expect_both(count, turn);
}

static void alltoall(size_t bytes, uint64_t turn) {
    int count = write_all(given, bytes, turn) / 2;
    MPI_Alltoall(given, count, MPI_DOUBLE, taken, count, MPI_DOUBLE, MPI_COMM_WORLD);
    expect_both(count, turn);
}

int main(int argc, char **argv) {
    start(&argc, &argv, MPI_THREAD_SINGLE);
    given = arena(4 << 20, 0), taken = arena(4 << 20, 0);
    begin_rows();
    ROW(barrier, 0);
    ROW(bcast, 8), ROW(bcast, 16 << 10), ROW(bcast, 1 << 20);
    ROW(reduce, 8), ROW(reduce, 64 << 10);
    ROW(allreduce, 8), ROW(allreduce, 1 << 10);
    ROW(allreduce, 64 << 10), ROW(allreduce, 4 << 20);
    ROW(iallreduce, 8), ROW(iallreduce, 64 << 10);
    ROW(allgather, 64), ROW(allgather, 64 << 10);
    ROW(alltoall, 128), ROW(alltoall, 256 << 10);
    end_rows();
    MPI_Finalize();
    return 0;
}
