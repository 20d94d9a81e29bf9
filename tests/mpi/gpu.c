/* gpu [window]: messages, collectives and one-sided operations on buffers of the stand-in accelerator.
 * With `window`, rank 1 alone makes a window of such memory. */
#include "stress.h"

#include "../stand-ins/device.h"

#include <sys/mman.h>

#define WORLD MPI_COMM_WORLD
#define AT(buffer, index) (((int *)host_view(buffer))[index])

static int next, previous;

/* Element i is `first + i`. */
static int *on_device(int count, int first) {
    static uintptr_t used;
    int *buffer = (int *)(DEVICE + used);
    used += (count + 16) * sizeof(int);
    for (int i = 0; i < count; i++) AT(buffer, i) = first + i;
    return buffer;
}

static void require_run(int *buffer, int count, int stride, int first, const char *what) {
    for (int i = 0; i < count; i += stride) REQUIRE(AT(buffer, i) == first + i, "%s: element %d of %d", what, i, count);
}

static void messages(int count, MPI_Datatype every_other) {
    int *sent = on_device(count, rank), *got = on_device(count, -9);
    MPI_Sendrecv(sent, count, MPI_INT, next, 0, got, count, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    require_run(got, count, 1, previous, "sendrecv");

    MPI_Request requests[2];
    got = on_device(count, -9);
    MPI_Irecv(got, 1, every_other, previous, 1, WORLD, &requests[0]);
    MPI_Issend(sent, 1, every_other, next, 1, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    require_run(got, count, 2, previous, "a vector");

    MPI_Datatype absolute;
    got = on_device(count, -9);
    MPI_Type_create_hindexed(1, &count, &(MPI_Aint){(MPI_Aint)got}, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);
    MPI_Sendrecv(sent, count, MPI_INT, next, 0, MPI_BOTTOM, 1, absolute, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&absolute);
    require_run(got, count, 1, previous, "MPI_BOTTOM");

    MPI_Message message;
    got = on_device(count, -9);
    MPI_Bsend(sent, count, MPI_INT, rank, 2, WORLD);
    MPI_Mprobe(rank, 2, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(got, count, MPI_INT, &message, MPI_STATUS_IGNORE);
    require_run(got, count, 1, rank, "bsend");
}

static void collectives(int count) {
    int *data = on_device(count, rank), *all = on_device(count * ranks, -9), counts[ranks], places[ranks];
    for (int i = 0; i < ranks; i++) counts[i] = count, places[i] = (1 << 28) + i * count;
    MPI_Allgatherv(data, count, MPI_INT, all - (1 << 28), counts, places, MPI_INT, WORLD);
    for (int i = 0; i < ranks; i++) require_run(all + i * count, count, 1, i, "allgatherv");
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, all, count, MPI_INT, WORLD);
    require_run(all, count, 1, rank, "alltoall");

    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_MAX, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    require_run(data, count, 1, ranks - 1, "iallreduce");
    MPI_Bcast(all, count, MPI_INT, 1, WORLD);
    require_run(all, count, 1, 1, "bcast");
    MPI_Reduce(all, data, count, MPI_INT, MPI_MIN, 0, WORLD);
    if (!rank) require_run(data, count, 1, 1, "reduce");
}

static void accesses(int count, MPI_Datatype every_other) {
    int *own = calloc(count, sizeof *own), *sent = on_device(count, rank), *got = on_device(count, -9);
    MPI_Win window;
    MPI_Win_create(own, count * sizeof *own, sizeof *own, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(sent, count, MPI_INT, next, 0, count, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Get(got, 1, every_other, next, 0, 1, every_other, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    require_run(got, count, 2, rank, "get");
    REQUIRE(AT(got, 1) == -8, "a gap was written");

    MPI_Request request;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    MPI_Raccumulate(sent, count, MPI_INT, next, 0, count, MPI_INT, MPI_MAX, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Compare_and_swap(sent + 1, sent, got, MPI_INT, next, 0, window);
    MPI_Fetch_and_op(sent, got + 1, MPI_INT, next, 0, MPI_SUM, window);
    MPI_Win_unlock(next, window);
    require_run(got, 2, 1, rank, "atomics");
    MPI_Win_free(&window);
    free(own);
}

int main(int argc, char **argv) {
    start(&argc, &argv, MPI_THREAD_SINGLE, 2);
    next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    void *bytes = host_view((void *)DEVICE);
    REQUIRE(mmap(bytes, DEVICE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == bytes, "cannot map the device");
    if (argc > 1) {
        MPI_Win window;
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        int error = MPI_Win_create(rank == 1 ? on_device(16, 0) : allocate(64), 64, 1, MPI_INFO_NULL, WORLD, &window);
        printf("rank %d: %s\n", rank, error ? "refused" : "made");
        if (!error) MPI_Win_free(&window);
    }
    MPI_Buffer_attach(allocate(8 << 20), 8 << 20);
    for (int count = 2; argc == 1 && count < 1 << 20; count *= 7) {
        MPI_Datatype every_other;
        MPI_Type_vector(count / 2, 1, 2, MPI_INT, &every_other);
        MPI_Type_commit(&every_other);
        messages(count, every_other);
        collectives(count);
        accesses(count, every_other);
        MPI_Type_free(&every_other);
    }
    if (!rank) puts("gpu ok");
    MPI_Finalize();
}
