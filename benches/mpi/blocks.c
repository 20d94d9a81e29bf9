/* The collectives that coll.c leaves out, in ns per call, by the bytes of a block. The buffers begin 16 bytes into a page,
 * as large ones from malloc do. The ranks take turns as the root, and each round checks its result.
 *   gapped_*  a broadcast of every other run of 64 doubles */
#include "timing.h"

enum { LARGEST = 1 << 20, RUN = 64 };
static double *given, *taken;
static MPI_Datatype run_and_gap;

/* Marks the ends of both blocks, and gives the doubles of one. */
static int mark(size_t bytes, uint64_t turn) {
    int count = bytes / sizeof *given;
    given[0] = given[count - 1] = given[count] = given[2 * count - 1] = turn % 4096 + rank * 0.5;
    return count;
}

static void expect(int block, int count, uint64_t turn, int from) {
    const double *first = taken + block * count;
    require(first[0] == turn % 4096 + from * 0.5 && first[count - 1] == first[0], "a wrong result", count * sizeof *first);
}

static void expect_both(int count, uint64_t turn) {
    expect(0, count, turn, 0);
    expect(1, count, turn, 1);
}

static void gather(size_t bytes, uint64_t turn) {
    int root = turn % 2, count = mark(bytes, turn);
    MPI_Gather(given, count, MPI_DOUBLE, taken, count, MPI_DOUBLE, root, MPI_COMM_WORLD);
    if (rank == root) expect_both(count, turn);
}

static void gatherv(size_t bytes, uint64_t turn) {
    int root = turn % 2, count = mark(bytes, turn), counts[] = {count, count}, places[] = {0, count};
    MPI_Gatherv(given, count, MPI_DOUBLE, taken, counts, places, MPI_DOUBLE, root, MPI_COMM_WORLD);
    if (rank == root) expect_both(count, turn);
}

static void scatter(size_t bytes, uint64_t turn) {
    int root = turn % 2, count = mark(bytes, turn);
    MPI_Scatter(given, count, MPI_DOUBLE, taken, count, MPI_DOUBLE, root, MPI_COMM_WORLD);
    expect(0, count, turn, root);
}

static void scatterv(size_t bytes, uint64_t turn) {
    int root = turn % 2, count = mark(bytes, turn), counts[] = {count, count}, places[] = {0, count};
    MPI_Scatterv(given, counts, places, MPI_DOUBLE, taken, count, MPI_DOUBLE, root, MPI_COMM_WORLD);
    expect(0, count, turn, root);
}

static void allgatherv(size_t bytes, uint64_t turn) {
    int count = mark(bytes, turn), counts[] = {count, count}, places[] = {0, count};
    MPI_Allgatherv(given, count, MPI_DOUBLE, taken, counts, places, MPI_DOUBLE, MPI_COMM_WORLD);
    expect_both(count, turn);
}

static void alltoallv(size_t bytes, uint64_t turn) {
    int count = mark(bytes, turn), counts[] = {count, count}, places[] = {0, count};
    MPI_Alltoallv(given, counts, places, MPI_DOUBLE, taken, counts, places, MPI_DOUBLE, MPI_COMM_WORLD);
    expect_both(count, turn);
}

static void gapped(size_t bytes, uint64_t turn) {
    int root = turn % 2, runs = bytes / sizeof *taken / RUN, span = (2 * runs - 1) * RUN;
    if (rank == root) taken[0] = taken[span - 1] = turn % 4096 + rank * 0.5;
    MPI_Bcast(taken, runs, run_and_gap, root, MPI_COMM_WORLD);
    expect(0, span, turn, root);
}

static double *as_from_malloc(size_t bytes) { return (double *)((char *)arena(bytes + 4096, 1) + 16); }

int main(int argc, char **argv) {
    start(&argc, &argv, MPI_THREAD_SINGLE);
    given = as_from_malloc(2 * LARGEST), taken = as_from_malloc(2 * LARGEST);
    MPI_Datatype run;
    MPI_Type_contiguous(RUN, MPI_DOUBLE, &run);
    MPI_Type_create_resized(run, 0, 2 * RUN * sizeof *given, &run_and_gap);
    MPI_Type_commit(&run_and_gap);
    begin_rows();
    ROW(gather, 64), ROW(gather, 16 << 10);
    ROW(gatherv, 64), ROW(gatherv, 16 << 10);
    ROW(scatter, 64), ROW(scatter, 16 << 10);
    ROW(scatterv, 64), ROW(scatterv, 256 << 10);
    ROW(allgatherv, 64), ROW(allgatherv, 16 << 10);
    ROW(alltoallv, 64), ROW(alltoallv, 16 << 10), ROW(alltoallv, 256 << 10);
    ROW(gapped, 4 << 10), ROW(gapped, LARGEST);
    end_rows();
    MPI_Finalize();
    return 0;
}
