/* hangs CASE        4 ranks
 *
 * Programs with faults of their own, and some without. Rank 0 prints "running" first. Most never end. */
#include "stress.h"

#define WORLD MPI_COMM_WORLD
static char secret[] = "a secret that no diagnosis shows";
static int number;

static void send_to(int to, int tag, MPI_Comm comm) { MPI_Send(secret, sizeof secret, MPI_CHAR, to, tag, comm); }

static void receive_from(int from, int tag) { MPI_Recv(secret, sizeof secret, MPI_CHAR, from, tag, WORLD, MPI_STATUS_IGNORE); }

static void allreduce(void) { MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_MAX, WORLD); }

static void compute_for_ever(void) {
    for (;;) pause_ms(1000);
}

static void steps(long of_rank_2, long of_others) {
    for (int step = 0; step < 60; step++) pause_ms(rank == 2 ? of_rank_2 : of_others), allreduce();
}

static void counters(void) {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    unsigned long long bytes;
    int index, count, provided;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    REQUIRE(!MPI_T_pvar_get_index("pml_weftline_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE, &index), "there is no such variable");
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    for (int i = 0; i < 10; i++) send_to((rank + 1) % ranks, 0, WORLD), receive_from(MPI_ANY_SOURCE, 0);
    MPI_T_pvar_read(session, handle, &bytes);
    if (rank == 0) printf("messages %llu\n", bytes / sizeof secret);
    MPI_T_pvar_handle_free(session, &handle), MPI_T_pvar_session_free(&session), MPI_T_finalize();
}

static void spawn(char *program) {
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, 2, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Barrier(other);
    allreduce();
}

static void window(int has_absentee) {
    MPI_Win window;
    int *own;
    MPI_Win_allocate(sizeof *own, 1, MPI_INFO_NULL, WORLD, &own, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % ranks, 0, 1, MPI_INT, window);
    if (rank == 3 && has_absentee) compute_for_ever();
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv) {
    start(&argc, &argv, MPI_THREAD_SINGLE, 2);
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &copy);
    for (int i = 0; i < 10; i++) allreduce();
    if (rank == 0) puts("running");
#define IS(name) (argc > 1 && !strcmp(argv[1], name))
    if (IS("tag") || IS("communicator") || IS("finalized")) {
        if (rank == 0) send_to(1, IS("communicator") ? 8 : 7, IS("communicator") ? copy : WORLD);
        if (rank == 1) MPI_Irecv(secret, 0, MPI_CHAR, 0, 8, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (IS("unsent")) {
        if (rank == 1) receive_from(0, 8);
    } else if (IS("cycle")) {
        if (rank > 0) MPI_Ssend(secret, sizeof secret, MPI_CHAR, rank % 3 + 1, 5, WORLD);
    } else if (IS("absent") || IS("absent_nonblocking")) {
        if (rank == 2) compute_for_ever();
        if (IS("absent")) allreduce();
        else MPI_Ibarrier(WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (IS("other")) {
        MPI_Barrier(rank == 3 ? copy : WORLD);
    } else if (IS("patient")) {
        /* Nothing is wrong: rank 0 will send the other tag when it has finished. */
        if (rank == 0) send_to(1, 7, WORLD), compute_for_ever();
        if (rank == 3) MPI_Irecv(secret, 0, MPI_CHAR, 2, 8, WORLD, &request);
        for (int is_over = 0; rank == 3 && !is_over;) MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
        receive_from(rank - 1, 8);
    } else if (IS("either")) {
        /* Nothing is wrong here either: rank 2's message will free rank 0, whose own will free rank 1. */
        MPI_Request both[2];
        if (rank == 2) compute_for_ever();
        if (rank == 1) receive_from(0, 8);
        MPI_Ibarrier(WORLD, &both[0]);
        MPI_Irecv(secret, 0, MPI_CHAR, 2, 8, WORLD, &both[1]);
        MPI_Waitany(2, both, &number, MPI_STATUS_IGNORE);
    } else if (IS("late")) {
        pause_ms(rank == 2 ? 4000 : 0);
    } else if (IS("uneven") || IS("even")) {
        steps(IS("even") ? 15 : 36, IS("even") ? 15 : 3);
    } else if (IS("fence") || IS("window")) {
        window(IS("fence"));
    } else if (IS("spawn")) {
        spawn(argv[0]);
    } else {
        REQUIRE(IS("counters"), "there is no such case");
        counters();
    }
    if (!IS("finalized") && !IS("unsent")) MPI_Barrier(WORLD);
    MPI_Finalize();
    return 0;
}
