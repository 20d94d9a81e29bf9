/* mishaps CASE FLAVOR        3 ranks or more; FLAVOR is allocate or create
 *
 * What can go wrong with a window, and what must hold when others compete or are away. Rank 0 prints "ok". */
#include "stress.h"
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORDS = 40000, TURNS = 300, THREADS = 3 };
static MPI_Win window;
static long *own, one = 1, buffer[WORDS];

#define FAILS(class, call)                                                \
    do {                                                                  \
        int found_;                                                       \
        MPI_Error_class(call, &found_);                                   \
        REQUIRE(found_ == (class), "%s gave the class %d", #call, found_); \
    } while (0)
#define WORKS(call) FAILS(MPI_SUCCESS, call)

static int put(int count, int target, MPI_Aint at) { return MPI_Put(buffer, count, MPI_LONG, target, at, count, MPI_LONG, window); }

static void require_untouched(const long *words, int count) {
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) REQUIRE(words[i] == 0, "word %d was touched", i);
}

static void outside(void) {
    MPI_Datatype backwards;
    MPI_Type_vector(2, 1, -3, MPI_LONG, &backwards), MPI_Type_commit(&backwards);
    int next = (rank + 1) % ranks;
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock(next, window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_complete(window));
    WORKS(MPI_Win_lock_all(0, window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window));
    FAILS(MPI_ERR_RMA_RANGE, put(2, next, WORDS - 1));
    FAILS(MPI_ERR_RMA_RANGE, put(WORDS, next, 1));
    FAILS(MPI_ERR_RMA_RANGE, put(1, next, (MPI_Aint)1 << 61));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Accumulate(buffer, 2, MPI_LONG, next, 2, 1, backwards, MPI_SUM, window));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Fetch_and_op(&one, buffer, MPI_LONG, next, WORDS, MPI_SUM, window));
    WORKS(put(0, next, WORDS + 5));
    WORKS(MPI_Win_unlock_all(window));
    require_untouched(own, WORDS);
}

static void detached(void) {
    static long words[4];
    MPI_Win dynamic;
    MPI_Aint at;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &dynamic), MPI_Win_set_errhandler(dynamic, MPI_ERRORS_RETURN);
    WORKS(MPI_Win_attach(dynamic, words, 16));
    FAILS(MPI_ERR_RMA_ATTACH, MPI_Win_attach(dynamic, words + 1, 16));
    WORKS(MPI_Win_attach(dynamic, words + 3, 8));
    WORKS(MPI_Win_detach(dynamic, words + 3));
    MPI_Get_address(words, &at), MPI_Bcast(&at, 1, MPI_AINT, 1, MPI_COMM_WORLD);
    for (int word = 1; rank == 0 && word < 4; word += 2) {
        WORKS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, dynamic));
        WORKS(MPI_Put(buffer, 4 - word, MPI_LONG, 1, at + 8 * word, 4 - word, MPI_LONG, dynamic));
        FAILS(MPI_ERR_RMA_RANGE, MPI_Win_unlock(1, dynamic));
    }
    if (rank == 0) {
        WORKS(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, dynamic));
        int early = MPI_Put(buffer, WORDS, MPI_LONG, 1, at + 16, WORDS, MPI_LONG, dynamic), late = MPI_Win_unlock(1, dynamic);
        FAILS(MPI_ERR_RMA_RANGE, early ? early : late);
    }
    require_untouched(words, 4);
    WORKS(MPI_Win_free(&dynamic));
}

static void too_large(void) {
    MPI_Win other;
    void *base;
    FAILS(MPI_ERR_WIN, MPI_Win_allocate(rank == 1 ? (MPI_Aint)1 << 60 : 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &other));
}

static void forked(void) {
    long *words;
    int status;
    WORKS(MPI_Alloc_mem(sizeof buffer, MPI_INFO_NULL, &words));
    words[0] = 5;
    pid_t child = fork();
    if (!child) _exit(((volatile long *)words)[0]++);
    REQUIRE(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 5 && words[0] == 5, "the child has changed its parent");
    WORKS(MPI_Free_mem(words));
}

/* A get and a put under an exclusive lock add up as an atomic does, also beside a reader that never pauses. */
static void contended(void) {
    long seen = 0;
    for (int turn = 0; rank == 2 ? seen < 2 * TURNS : turn < TURNS; turn++) {
        WORKS(MPI_Win_lock(rank == 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 2, 0, window));
        WORKS(MPI_Get(&seen, 1, MPI_LONG, 2, 0, 1, MPI_LONG, window));
        WORKS(MPI_Win_flush(2, window));
        buffer[0] = seen + 1;
        if (rank != 2) WORKS(put(1, 2, 0));
        WORKS(MPI_Win_unlock(2, window));
    }
}

/* On two hosts, each rank is beside one of the targets. */
static void ordered(void) {
    for (int turn = 0; turn < TURNS; turn++) {
        for (int target = 0; target < 2; target++) WORKS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window));
        WORKS(MPI_Win_flush_all(window));
        for (int target = 0; target < 2; target++) WORKS(MPI_Win_unlock(target, window));
    }
}

static void *count_up(void *unused) {
    for (int turn = 0; turn < TURNS; turn++) {
        long seen = 0, expected, next;
        do {
            expected = seen, next = seen + 1;
            WORKS(MPI_Compare_and_swap(&next, &expected, &seen, MPI_LONG, 0, 0, window));
            WORKS(MPI_Win_flush(0, window));
        } while (seen != expected);
    }
    return unused;
}

static void threads(void) {
    pthread_t all[THREADS];
    WORKS(MPI_Win_lock_all(0, window));
    for (int i = 0; i < THREADS; i++) pthread_create(&all[i], NULL, count_up, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(all[i], NULL);
    WORKS(MPI_Win_unlock_all(window));
    MPI_Barrier(MPI_COMM_WORLD);
    REQUIRE(rank || own[0] == ranks * THREADS * TURNS, "the counter reached %ld", own[0]);
}

/* Rank 2 makes no call until the others have done all of their work. A message that waits for it keeps its order. */
static void away(void) {
    if (rank == 2) {
        while (((volatile long *)own)[0] < 2) pause_ms(1);
        for (long i = 0, got; i < TURNS; i++) {
            MPI_Recv(&got, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            REQUIRE(got == i, "message %ld came for %ld", got, i);
        }
        return;
    }
    WORKS(MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, window));
    for (long turn = 0; turn < TURNS; turn++) {
        int count = turn % 10 ? 3 : WORDS / 4;
        MPI_Aint at = 1 + rank * WORDS / 2;
        if (rank == 0) MPI_Send(&turn, 1, MPI_LONG, 2, 0, MPI_COMM_WORLD);
        fill(buffer, 8 * count, turn);
        WORKS(put(count, 2, at));
        WORKS(MPI_Win_flush(2, window));
        WORKS(MPI_Get(buffer + count, count, MPI_LONG, 2, at, count, MPI_LONG, window));
        WORKS(MPI_Win_flush(2, window));
        REQUIRE(holds(buffer + count, 8 * count, turn), "turn %ld did not read back", turn);
    }
    WORKS(MPI_Accumulate(&one, 1, MPI_LONG, 2, 0, 1, MPI_LONG, MPI_SUM, window));
    WORKS(MPI_Win_unlock(2, window));
}

/* The survivors cannot finalize. */
static void leave(void) {
    MPI_Sendrecv(NULL, 0, MPI_BYTE, !rank, 0, NULL, 0, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) puts("ok");
    _exit(0);
}

static void dead_holder(void) {
    if (rank == 2) {
        WORKS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window));
        WORKS(MPI_Win_flush(1, window));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 2) pause_ms(200), raise(SIGKILL);
    WORKS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window));
    WORKS(MPI_Accumulate(&one, 1, MPI_LONG, 1, 0, 1, MPI_LONG, MPI_SUM, window));
    WORKS(MPI_Win_unlock(1, window));
    FAILS(MPI_ERR_OTHER, MPI_Win_fence(0, window));
    FAILS(MPI_ERR_OTHER, MPI_Win_free(&window));
    leave();
}

/* On 4 ranks, rank 0 hears of rank 3 in a barrier only through another rank. */
static void dead_relay(void) {
    if (rank == 2) raise(SIGKILL);
    if (rank == 3) {
        pause_ms(500);
        WORKS(put(1, 0, 0));
    }
    const volatile long *word = own;
    FAILS(MPI_ERR_OTHER, MPI_Win_free(&window));
    REQUIRE(rank != 0 || *word == buffer[0], "the window was freed before rank 3 had finished");
    if (rank == 0) puts("ok");
    _exit(0);
}

/* It is stopped first, so that the calls are waiting for it when it dies. */
static void dead_target(void) {
    MPI_Request request;
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 2, MPI_COMM_WORLD);
    if (rank == 2) pause_ms(100), raise(SIGSTOP);
    pause_ms(300);
    if (rank == 1) pause_ms(300), kill(pid, SIGKILL), leave();
    WORKS(MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, window));
    WORKS(MPI_Rget(buffer, WORDS, MPI_LONG, 2, 0, WORDS, MPI_LONG, window, &request));
    FAILS(MPI_ERR_OTHER, MPI_Wait(&request, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_OTHER, put(1, 2, 0));
    for (int again = 0; again < 2; again++) FAILS(MPI_ERR_OTHER, MPI_Win_flush_all(window));
    FAILS(MPI_ERR_OTHER, MPI_Win_unlock(2, window));
    leave();
}

int main(int argc, char **argv) {
    static const struct { const char *name; void (*run)(void); } cases[] = {
        {"outside", outside}, {"detached", detached}, {"too_large", too_large}, {"contended", contended}, {"ordered", ordered}, {"threads", threads},
        {"forked", forked}, {"away", away}, {"dead_holder", dead_holder}, {"dead_relay", dead_relay}, {"dead_target", dead_target}, {NULL, NULL},
    };
    size_t i = 0;
    while (argc == 3 && cases[i].name && strcmp(cases[i].name, argv[1])) i++;
    start(&argc, &argv, cases[i].run == threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, 3);
    REQUIRE(argc == 3 && cases[i].name, "name a case and a flavor");
    if (!strcmp(argv[2], "allocate")) MPI_Win_allocate(sizeof buffer, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &window);
    else MPI_Win_create(own = allocate(sizeof buffer), sizeof buffer, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    memset(own, 0, sizeof buffer), memset(buffer, 1, sizeof buffer);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Barrier(MPI_COMM_WORLD);
    cases[i].run();
    WORKS(MPI_Win_free(&window));
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}
