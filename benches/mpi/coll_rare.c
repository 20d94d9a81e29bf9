/* The collectives that coll.c leaves out, between two ranks, in ns per call.
 *   gapped_*   a broadcast of every other run of 64 bytes
 *   minloc_*, own_*   an allreduce by MPI_MINLOC, and by an operation of the program's
 *   fresh_8    a new communicator, three allreduces on it, and its end */
#include "timing.h"

#define WORLD MPI_COMM_WORLD
static char *given, *taken;
static MPI_Datatype run;
static MPI_Op own_sum;

static void gather(size_t bytes, uint64_t turn) { MPI_Gather(given, bytes, MPI_BYTE, taken, bytes, MPI_BYTE, turn % 2, WORLD); }

static void scatter(size_t bytes, uint64_t turn) { MPI_Scatter(given, bytes, MPI_BYTE, taken, bytes, MPI_BYTE, turn % 2, WORLD); }

static void gatherv(size_t bytes, uint64_t turn) {
    MPI_Gatherv(given, bytes, MPI_BYTE, taken, (int[]){bytes, bytes}, (int[]){0, bytes}, MPI_BYTE, turn % 2, WORLD);
}

static void allgatherv(size_t bytes, uint64_t turn) {
    memset(given, turn, bytes);
    MPI_Allgatherv(given, bytes, MPI_BYTE, taken, (int[]){bytes, bytes}, (int[]){0, bytes}, MPI_BYTE, WORLD);
}

static void alltoallv(size_t bytes, uint64_t turn) {
    int counts[] = {bytes, bytes}, places[] = {0, bytes};
    memset(given, turn, 2 * bytes);
    MPI_Alltoallv(given, counts, places, MPI_BYTE, taken, counts, places, MPI_BYTE, WORLD);
}

static void inplace(size_t bytes, uint64_t turn) {
    (void)turn;
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_BYTE, taken, bytes, MPI_BYTE, WORLD);
}

static void redscat(size_t bytes, uint64_t turn) {
    memset(given, turn, 2 * bytes);
    MPI_Reduce_scatter(given, taken, (int[]){bytes / 8, bytes / 8}, MPI_LONG, MPI_BXOR, WORLD);
}

static void gapped(size_t bytes, uint64_t turn) { MPI_Bcast(taken, bytes / 64, run, turn % 2, WORLD); }

static void minloc(size_t bytes, uint64_t turn) {
    (void)turn;
    MPI_Allreduce(given, taken, bytes / 16, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
}

static void add(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0, end = *count; i < end; i++) ((unsigned long *)right)[i] += ((unsigned long *)left)[i];
}

static void own(size_t bytes, uint64_t turn) {
    memset(given, turn, bytes);
    MPI_Allreduce(given, taken, bytes / 8, MPI_UNSIGNED_LONG, own_sum, WORLD);
}

static void fresh(size_t bytes, uint64_t turn) {
    (void)turn;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < 3; i++) MPI_Allreduce(given, taken, bytes, MPI_BYTE, MPI_BOR, comm);
    MPI_Comm_free(&comm);
}

#define MEASURE(name, bytes) print_row(#name, bytes, seconds_per_round(name, bytes) * 1e9)
#define SMALL_AND_LARGE(name) MEASURE(name, 64), MEASURE(name, 1 << 20)

int main(int argc, char **argv) {
    start(&argc, &argv, MPI_THREAD_SINGLE);
    given = arena(2 << 20, 0), taken = arena(2 << 20, 0);
    MPI_Datatype bytes;
    MPI_Type_contiguous(64, MPI_BYTE, &bytes);
    MPI_Type_create_resized(bytes, 0, 128, &run);
    MPI_Type_commit(&run);
    MPI_Op_create(add, 1, &own_sum);
    begin_rows();
    SMALL_AND_LARGE(minloc);
    SMALL_AND_LARGE(gather);
    SMALL_AND_LARGE(scatter);
    SMALL_AND_LARGE(gatherv);
    SMALL_AND_LARGE(allgatherv);
    SMALL_AND_LARGE(alltoallv);
    SMALL_AND_LARGE(inplace);
    SMALL_AND_LARGE(redscat);
    SMALL_AND_LARGE(own);
    MEASURE(gapped, 256), MEASURE(gapped, 1 << 20);
    MEASURE(fresh, 8);
    end_rows();
    MPI_Finalize();
    return 0;
}
