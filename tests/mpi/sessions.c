/* sessions [ROUNDS]: a program of Open MPI 5 that never calls MPI_Init. Each round is a session of its own. */
#include "stress.h"

static MPI_Comm from_group(MPI_Group group, const char *name) {
    MPI_Comm comm;
    MPI_Comm_create_from_group(group, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
}

/* Two communicators keep their messages apart, and a wildcard works on each. */
static void pass_round(MPI_Comm first, MPI_Comm second) {
    int next = (rank + 1) % ranks, sent[2] = {rank, -rank}, got[2], previous = (rank + ranks - 1) % ranks;
    MPI_Request requests[2];
    MPI_Isend(&sent[0], 1, MPI_INT, next, 0, first, &requests[0]);
    MPI_Isend(&sent[1], 1, MPI_INT, next, 0, second, &requests[1]);
    MPI_Recv(&got[1], 1, MPI_INT, MPI_ANY_SOURCE, 0, second, MPI_STATUS_IGNORE);
    MPI_Recv(&got[0], 1, MPI_INT, MPI_ANY_SOURCE, 0, first, MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    REQUIRE(got[0] == previous && got[1] == -previous, "got %d and %d", got[0], got[1]);
}

static void count_ranks(MPI_Comm comm) {
    int one = 1, sum, *own;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    MPI_Win window;
    MPI_Win_allocate(sizeof *own, 1, MPI_INFO_NULL, comm, &own, &window);
    *own = 0;
    MPI_Win_fence(0, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    REQUIRE(sum == ranks && *own == (rank ? 0 : ranks), "counted %d and %d", sum, *own);
    MPI_Win_free(&window);
}

int main(int argc, char **argv) {
    for (int round = 0; round < argument(argc, argv, 1, 1); round++) {
        MPI_Session session;
        MPI_Group all, self;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
        MPI_Group_from_session_pset(session, "mpi://SELF", &self);
        MPI_Group_rank(all, &rank);
        MPI_Group_size(all, &ranks);
        /* From here on, the ranks' own indices for a communicator differ. */
        MPI_Comm alone = rank ? MPI_COMM_NULL : from_group(self, "alone");
        MPI_Comm first = from_group(all, "first"), second = from_group(all, "second"), copy;
        MPI_Comm_dup(first, &copy);
        pass_round(first, second);
        pass_round(copy, first);
        count_ranks(second);
        if (!rank) MPI_Comm_free(&alone);
        MPI_Comm_free(&copy), MPI_Comm_free(&second), MPI_Comm_free(&first);
        MPI_Group_free(&all), MPI_Group_free(&self);
        MPI_Session_finalize(&session);
        if (!rank) printf("session %d ok\n", round);
    }
}
