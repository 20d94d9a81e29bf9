/* What moves only in Open MPI's own progress, which Weftline's waits must not hold up. Rows are ns per round.
 *   iallreduce_*  a non-blocking allreduce and its wait
 *   tested_8      the same, ended by a loop of tests
 *   beside_*      the same, while rank 1 is in a blocking receive whose message rank 0 sends after its wait
 *   iwrite_*      a non-blocking collective write and its wait */
#include "timing.h"

enum { ARENA = 1 << 20 };
static long *out, *in;
static MPI_File file;

static MPI_Request begin(size_t bytes, uint64_t turn) {
    MPI_Request request;
    out[0] = (long)turn;
    MPI_Iallreduce(out, in, (int)bytes / 8, MPI_LONG, MPI_SUM, MPI_COMM_WORLD, &request);
    return request;
}

static void end(MPI_Request request, size_t bytes, uint64_t turn) {
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    require(in[0] == 2 * (long)turn, "wrong sum", bytes);
}

static void waited(size_t bytes, uint64_t turn) { end(begin(bytes, turn), bytes, turn); }

static void tested(size_t bytes, uint64_t turn) {
    MPI_Request request = begin(bytes, turn);
    for (int is_done = 0; !is_done;) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    end(request, bytes, turn);
}

static void beside(size_t bytes, uint64_t turn) {
    MPI_Request request = begin(bytes, turn);
    if (rank == 1) MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    end(request, bytes, turn);
    if (rank == 0) MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
}

static void written(size_t bytes, uint64_t turn) {
    MPI_Request request;
    out[0] = (long)turn;
    MPI_File_iwrite_at_all(file, rank * bytes, out, (int)bytes, MPI_BYTE, &request);
    require(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS, "the write failed", bytes);
}

static void row(const char *name, round_fn round, size_t bytes) { print_row(name, bytes, seconds_per_round(round, bytes) * 1e9); }

int main(int argc, char **argv) {
    char path[64];
    start(&argc, &argv, MPI_THREAD_SINGLE);
    out = arena(ARENA, 0);
    in = arena(ARENA, 0);
    begin_rows();
    row("iallreduce", waited, 8);
    row("iallreduce", waited, 65536);
    row("tested", tested, 8);
    row("beside", beside, 8);
    row("beside", beside, 65536);
    snprintf(path, sizeof path, "/dev/shm/weftline-race-%d", (int)getpid());
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE;
    require(MPI_File_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS, "cannot open a file", 0);
    row("iwrite", written, 4096);
    MPI_File_close(&file);
    end_rows();
    MPI_Finalize();
    return 0;
}
