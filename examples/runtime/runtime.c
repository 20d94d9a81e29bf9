/* A very small runtime on Weftline: it forks its ranks, exchanges their addresses through a shared mapping,
 * and offers one collective.
 *
 *     cc runtime.c $(pkg-config --cflags --libs weftline) -o runtime && ./runtime --mca btl tcp */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weftline.h>

enum { RANKS = 4, WORLD = 0, SUM_TAG = -2, ROWS = 1000 };

typedef struct {
    pthread_barrier_t published;
    struct { size_t length; char bytes[32768]; } addresses[RANKS];
} noticeboard;

static void check(int code) {
    if (code >= 0) return;
    fprintf(stderr, "runtime: %s: %s\n", weft_code_text(code), weft_last_error());
    exit(1);
}

/* A runtime's MPI_Init. */
static weft_worker *start(weft_config *config, noticeboard *board, uint32_t rank) {
    weft_job job = {.size = sizeof job, .rank = rank, .ranks = RANKS, .one_host = true};
    weft_context *context;
    weft_worker *worker;
    check(weft_config_job(config, &job));
    check(weft_context_new(config, &context));
    check(weft_worker_new(context, rank, &worker));
    weft_context_free(context); /* the worker keeps it */

    const void *address;
    check(weft_worker_address(worker, &address, &board->addresses[rank].length));
    memcpy(board->addresses[rank].bytes, address, board->addresses[rank].length);
    pthread_barrier_wait(&board->published);
    for (int peer = 0; peer < RANKS; peer++)
        check(weft_add_peer(worker, board->addresses[peer].bytes, board->addresses[peer].length, NULL));
    return worker;
}

/* Its tag is negative, so no receive of the application's with WEFT_ANY_TAG can take these messages. */
static long sum_over_ranks(weft_worker *worker, long own) {
    for (uint32_t distance = 1; distance < RANKS; distance *= 2) {
        uint32_t partner = weft_rank(worker) ^ distance;
        weft_request sending;
        long other;
        check(weft_isend(worker, &own, sizeof own, partner, WORLD, SUM_TAG, WEFT_STANDARD, &sending));
        check(weft_recv(worker, &other, sizeof other, partner, WORLD, SUM_TAG, NULL));
        check(weft_wait(worker, sending, NULL));
        own += other;
    }
    return own;
}

/* A datatype: the first column of a matrix of bytes. */
static size_t pack_column(void *matrix, size_t offset, uint8_t *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) bytes[i] = ((uint8_t(*)[8])matrix)[offset + i][0];
    return length;
}

static void run(weft_worker *worker) {
    static uint8_t matrix[ROWS][8], column[ROWS];
    uint32_t rank = weft_rank(worker);
    for (int row = 0; row < ROWS; row++) matrix[row][0] = rank;

    weft_packer packer = {.size = sizeof packer, .state = matrix, .length = ROWS, .convert = pack_column};
    weft_status status = {.size = sizeof status};
    weft_request sending;
    check(weft_isend_packed(worker, &packer, (rank + 1) % RANKS, WORLD, 7, WEFT_STANDARD, &sending));
    check(weft_recv(worker, column, sizeof column, WEFT_ANY_RANK, WORLD, WEFT_ANY_TAG, &status));
    check(weft_wait(worker, sending, NULL));

    long own = 0;
    for (size_t row = 0; row < status.length; row++) own += column[row];
    long sum = sum_over_ranks(worker, own);
    weft_event event = {.size = sizeof event};
    check(weft_event_read(weft_worker_context(worker), 0, &event));
    if (rank == 0) printf("Weftline %s: the columns add up to %ld, over %s\n", weft_version(), sum, event.name);
}

int main(int argc, char **argv) {
    weft_config *config = weft_config_new();
    check(weft_config_take_arguments(config, &argc, argv));

    noticeboard *board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED) return perror("mmap"), 1;
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->published, &shared, RANKS);

    uint32_t rank = RANKS - 1;
    for (pid_t child; rank > 0 && (child = fork()); rank--)
        if (child < 0) return perror("fork"), 1;
    weft_worker *worker = start(config, board, rank);
    weft_config_free(config);
    run(worker);
    check(weft_worker_close(worker));

    int failed = 0;
    for (int status; wait(&status) > 0;) failed |= status != 0;
    return failed;
}
